//! Tracing a failure with other partners and directions. It counts against a device only if it follows that.

use rocecheck_core::LinkEnd;
use rocecheck_core::needs::Need;
use rocecheck_core::record::Verdict::{Error, Fail, Inconclusive, Pass};
use rocecheck_core::roles::{Placement, Setup};
use rocecheck_suites::checks::{self, Alteration};
use rocecheck_suites::{may_disable_a_port, rests_on_senders_queues, tester_cases};

use super::{Attempt, CaseRun, Runner};
use crate::Selection;

/// Once so many ports of a switch have failed a case with several senders each, further ones are not tried again.
const ENOUGH_FAILURES: usize = 2;
const NOT_REPEATED: &str =
    "It did not fail when it was tried again, so its cause is unknown. Run it again on an idle lab.";

impl CaseRun<'_, '_> {
    fn switch_port(&self, host_port: &str) -> String {
        self.runner.testbed.lab().switch_port(host_port)
    }

    fn attempt_with(&mut self, placement: &Placement) -> Option<Attempt> {
        let setup = self.place(placement).ok()?;
        Some(self.attempt(setup)).filter(|attempt| attempt.result.skip.is_none())
    }

    fn alteration(&mut self, setup: &Setup) -> Option<Alteration> {
        let _reserved = self.runner.schedule.map(|schedule| schedule.reserve(None, setup));
        checks::alteration(setup, self.runner.session.as_mut()?.as_mut().ok()?.as_mut()).ok()?
    }

    /// The row of a `first` attempt that failed, where a `later` one has no verdict.
    fn leave_open(&mut self, first: Attempt, later: Attempt) {
        if later.result.verdict == Error {
            return self.add_row(later, Error, None);
        }
        self.is_suspect = true;
        let cause = format!(
            "With other testers it was inconclusive, so these may be the cause: {}",
            later.result.reason
        );
        self.add_row(first, Inconclusive, Some(cause));
    }

    pub(super) fn trace_nic(&mut self, first: Attempt) {
        let (nic, tester) = (first.setup.sender.port.name.clone(), first.setup.receiver.port.name.clone());
        if let Some((_, LinkEnd::Port(_))) = self.runner.testbed.lab().cable_of(&nic) {
            let cause = format!(
                "With only {nic} and {tester} on this cable, either end could be the cause; a third port would tell."
            );
            return self.add_row(first, Fail, Some(cause));
        }
        let Some(second) =
            self.attempt_with(&Placement { without: vec![tester.clone()], ..Placement::default() })
        else {
            let cause = format!(
                "No port but {tester} can test this, so either end could be the cause, or the switch between them."
            );
            let setup = first.setup.clone();
            return self.fail_unless_altered(first, &setup, cause);
        };
        let other = second.setup.receiver.port.name.clone();
        match second.result.verdict {
            Fail => {
                let cause = format!(
                    "It fails with {tester} and with {other}, so it follows {nic}. Both times it was on {}.",
                    self.switch_port(&nic)
                );
                self.fail_unless_altered(first, &second.setup, cause);
            }
            Pass => match self.attempt(first.setup.clone()) {
                again if again.result.verdict == Fail => {
                    let cause = format!(
                        "That was with {other}. With {tester} it fails every time, so the cause lies with {tester} or {}: {}",
                        self.switch_port(&tester),
                        first.result.reason
                    );
                    self.add_row(second, Pass, Some(cause));
                }
                again if again.result.verdict == Pass => {
                    self.add_row(first, Inconclusive, Some(NOT_REPEATED.into()))
                }
                again => self.leave_open(first, again),
            },
            _ => self.leave_open(first, second),
        }
    }

    /// Every partner is reached through the NIC's own switch port, so that is tried by itself, between the ports of `setup`.
    fn fail_unless_altered(&mut self, failed: Attempt, setup: &Setup, cause: String) {
        let nic = &setup.sender.port.name;
        let Some(Alteration { from, to, what, is_on_the_path }) = self.alteration(setup) else {
            return self.add_row(failed, Fail, Some(cause));
        };
        let (port, seen) = (self.switch_port(nic), format!("But datagrams from {from} to {to} {what}"));
        let cause = match is_on_the_path {
            true => format!(
                "{seen}, though they leave {from} unchanged. The cause lies on the path: look at {port}."
            ),
            false => {
                format!("{seen}. The cause is {from} or the path; move {nic} from {port} to another to tell.")
            }
        };
        self.is_suspect |= !is_on_the_path && from == *nic;
        self.add_row(failed, Inconclusive, Some(cause));
    }

    pub(super) fn trace_switch(&mut self, first: Attempt) {
        let egress = first.setup.receiver.port.name.clone();
        if let Some(id) = self.unfitness(&egress) {
            let cause = format!(
                "But its tester {egress} does not pass {id}, which may be the cause. Cable a sound NIC to this port."
            );
            return self.add_row(first, Inconclusive, Some(cause));
        }
        let unfit = first.senders.iter().find_map(|sender| Some((sender.clone(), self.unfitness(sender)?)));
        if let Some((sender, id)) = unfit {
            self.bad_senders.push(sender.clone());
            return match self.place(&self.towards(&egress, None)) {
                Ok(setup) => self.visit(setup),
                Err(_) => {
                    let cause = format!(
                        "But its sender {sender} does not pass {id}, which may be the cause, and no other can take its place."
                    );
                    self.add_row(first, Inconclusive, Some(cause))
                }
            };
        }
        // If no watchdog breaks a deadlock, each has failed. Anything else in a ring may be the doing of any one switch.
        if self.item.case.needs.iter().any(|need| matches!(need, Need::Ring)) {
            let hosts: Vec<_> = first.setup.roles().map(|role| self.switch_port(&role.port.name)).collect();
            let cause = format!(
                "The path is the ring through {}; any of its switches could be the cause.",
                hosts.join(", ")
            );
            return self.add_row(
                first,
                if may_disable_a_port(self.item.case) { Fail } else { Inconclusive },
                Some(cause),
            );
        }
        if self.rows.iter().filter(|(row, _)| row.verdict == Fail && row.cause.is_some()).count()
            >= ENOUGH_FAILURES
        {
            return self.add_row(first, Fail, None);
        }
        let mut replaced = Vec::new();
        for sender in first.senders.clone() {
            let other = self.attempt_with(&self.towards(&egress, Some(&sender)));
            // With fewer senders it is another experiment.
            match other
                .filter(|other| other.senders.len() >= first.senders.len() || other.result.verdict <= Error)
            {
                None => {}
                Some(other) if other.result.verdict == Fail => replaced.push(sender),
                Some(other) if other.result.verdict == Pass => {
                    return self.trace_ingress(first, other, sender);
                }
                Some(other) if other.result.verdict == Error => return self.leave_open(first, other),
                Some(_) => {}
            }
        }
        let cause = match &replaced[..] {
            _ if first.senders.is_empty() => format!("No fault was found in its tester {egress}."),
            [] => format!(
                "No fault was found in its testers. The packets came from {}, and no other port can tell whether that matters.",
                first.senders.join(", ")
            ),
            _ => format!(
                "It fails without {} as a sender too, so it follows this port.",
                replaced.join(" or ")
            ),
        };
        self.add_row(first, Fail, Some(cause));
    }

    /// The `first` attempt failed, and another to the same egress port `passed` without `sender`.
    fn trace_ingress(&mut self, first: Attempt, passed: Attempt, sender: String) {
        let (egress, ingress) = (first.setup.receiver.port.name.clone(), self.switch_port(&sender));
        let without = [&self.bad_senders[..], std::slice::from_ref(&egress)].concat();
        let placement = |receiver: &String| Placement {
            sender: Some(sender.clone()),
            receiver: Some(receiver.clone()),
            without: without.clone(),
        };
        let others = self
            .runner
            .job
            .device
            .ports
            .iter()
            .map(|(name, _)| name)
            .filter(|name| **name != sender && !without.contains(name));
        let elsewhere = others
            .map(placement)
            .find_map(|placement| self.place(&placement).ok())
            .map(|setup| self.attempt(setup));
        if let Some(elsewhere) = elsewhere.filter(|attempt| attempt.result.verdict == Fail) {
            let seen = format!(
                "It fails from {sender} towards {egress} and {}, and passes without {sender}",
                elsewhere.setup.receiver.port.name
            );
            let (verdict, cause) = match rests_on_senders_queues(self.item.case) {
                true => (
                    Inconclusive,
                    format!(
                        "{seen}. The cause is this port or the queues of that NIC; move its cable to tell."
                    ),
                ),
                false => (Fail, format!("{seen}, so it follows this port.")),
            };
            self.add_row(first, verdict, Some(cause));
            self.rows.last_mut().into_iter().for_each(|(row, _)| row.port = format!("{ingress}, as ingress"));
            self.bad_senders.push(sender);
            return self.add_row(passed, Pass, None);
        }
        match self.attempt(first.setup.clone()) {
            again if again.result.verdict == Fail => {
                self.add_row(
                    first,
                    Fail,
                    Some(format!("It fails only with packets that enter by {ingress}, and then every time.")),
                );
            }
            again if again.result.verdict == Pass => {
                self.add_row(first, Inconclusive, Some(NOT_REPEATED.into()))
            }
            again => self.leave_open(first, again),
        }
    }

    /// Towards `egress`, from no sender that is known to be bad, nor from `suspect`.
    fn towards(&self, egress: &str, suspect: Option<&String>) -> Placement {
        let without = self.bad_senders.iter().chain(suspect).cloned().collect();
        Placement { sender: None, receiver: Some(egress.into()), without }
    }

    /// The case, among those that this one rests on, in which the NIC of `tester` is or may be at fault.
    fn unfitness(&mut self, tester: &str) -> Option<&'static str> {
        let Runner { testbed, job, cancel, suspects, schedule, .. } = &mut *self.runner;
        let is_suspect = |case| {
            let selection =
                Selection { cases: vec![case], versions: vec![self.item.ip], ..Selection::default() };
            let own = job.of_tester(testbed.lab(), tester, &selection);
            own.is_some_and(|own| {
                own.items.iter().any(|item| {
                    Runner::new(*testbed, &own, cancel)
                        .with_schedule(*schedule)
                        .conduct(item, &mut |_, _, _| ())
                        .1
                })
            })
        };
        let mut cases = tester_cases(self.item.case).into_iter();
        cases
            .find(|&case| *suspects.entry((tester.into(), case.id)).or_insert_with(|| is_suspect(case)))
            .map(|case| case.id)
    }
}
