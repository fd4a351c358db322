//! One host's part of a plan, with its flows and steps numbered afresh.

use rocecheck_core::{Action, Evidence, Plan, Write};

pub struct PlanPart {
    pub plan: Plan,
    /// The place of each of its flows in the whole plan, in order.
    pub flows: Vec<usize>,
    steps: Vec<usize>,
}

impl PlanPart {
    /// What happens on the ports for which `is_here` holds.
    pub fn of(whole: &Plan, is_here: impl Fn(&str) -> bool, reads_counters: bool) -> Self {
        let mut plan = Plan {
            tolerated_lag: whole.tolerated_lag,
            reads_counters,
            workload: whole.workload,
            ..Plan::new(&whole.label, whole.duration)
        };
        let (mut flows, mut steps) = (Vec::new(), Vec::new());
        for (index, flow) in whole.flows.iter().enumerate() {
            if is_here(&flow.from.port) || is_here(&flow.to.port) {
                flows.push(index);
                plan.flows.push(flow.clone());
            }
        }
        for (index, step) in whole.steps.iter().enumerate() {
            if whole.port_of(&step.action).is_some_and(&is_here) {
                steps.push(index);
                // The port of such a step is one of its flow's ends, so the flow is here too.
                if let Action::Cnp { flow, .. }
                | Action::Acknowledge { flow, .. }
                | Action::Write(Write { flow, .. }) = &mut plan.steps.push_mut(step.clone()).action
                {
                    *flow = flows.partition_point(|earlier| earlier < flow);
                }
            }
        }
        plan.capture_specs.extend(whole.capture_specs.iter().filter(|spec| is_here(&spec.port)).cloned());
        plan.counter_specs.extend(whole.counter_specs.iter().filter(|spec| is_here(&spec.port)).cloned());
        Self { plan, flows, steps }
    }

    /// Adds what the host saw to the evidence of the whole plan. `false` if it does not match this part.
    pub fn merge(&self, mut seen: Evidence, whole: &mut Evidence) -> bool {
        let matches = (seen.flows.len(), seen.steps.len()) == (self.flows.len(), self.steps.len());
        self.flows
            .iter()
            .zip(seen.flows.drain(..))
            .for_each(|(&index, traffic)| whole.flows[index].merge(traffic));
        self.steps.iter().zip(seen.steps.drain(..)).for_each(|(&index, times)| whole.steps[index] = times);
        whole.merge(seen);
        matches
    }
}
