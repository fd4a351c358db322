//! The cases that judge each port.

use rocecheck_core::OUT_OF_REACH;
use rocecheck_core::record::{Measurement, Row, Verdict};

use super::links::ROUND_TRIPS;
use super::search::{Respect, Round, Sample, Standing, Survey};
use super::{Findings, Found, Rack, RackCase, outside, uniform};
use crate::checks::{self, Bottleneck};
use crate::kit::*;

/// Beyond so many slow ports the cause is a common one, and is not sought for each.
const MOST_EXAMINED: usize = 16;

/// The share of its time from which pauses explain a slow sender.
const MUCH_PAUSED: f64 = 0.1;

pub(super) fn cases() -> Vec<RackCase> {
    vec![
        RackCase::built_in(
            "reachable",
            Kind::Nic,
            [
                "Every port reaches its peers with full-size packets, and the DSCP survives.",
                "Each port sends a few full datagrams to the next ports of its switch.",
            ],
            "Check the port's cable, address, VLAN and MTU, and the switch port's QoS policy.",
            |rack| {
                let survey = rack.reach()?;
                Ok(rack.judge(&survey, &|_| true, true, |_| {
                    "Full-size datagrams get both ways, with their DSCP.".into()
                }))
            },
        ),
        RackCase::built_in(
            "throughput",
            Kind::Nic,
            [
                "Each port reaches its share of the link speed, and 85% of what its like ports do, in both directions.",
                "Each port writes to the next of its switch at full rate, all at once. Suspects are tried again with good ports, one direction at a time.",
            ],
            "Start from the cause in the reason. Swap the cable with a good port's to see which end it follows.",
            throughput,
        ),
        RackCase::built_in(
            "latency",
            Kind::Nic,
            [
                "A port's round trip takes at most twice that of its like ports, and its 99th percentile four times theirs, idle and under load.",
                "Small WRITEs go one at a time between the same pairs, and each is timed to its completion.",
            ],
            "Look for a long or slow link, retransmissions, or a host that is busy or saves power.",
            |rack| {
                within_reach(
                    rack.ports.len() > 2,
                    "Two ports have no like ports to be compared with. Cable a third to a switch.",
                )?;
                let (survey, is_time) = (rack.links()?, |found: &Measurement| {
                    ROUND_TRIPS.iter().any(|(name, _)| *name == found.name)
                });
                let time =
                    |sample: &Sample, name| Unit::Seconds.format(sample.value(name).unwrap_or_default());
                Ok(rack.judge(&survey, &is_time, false, |sample| {
                    format!(
                        "A round trip takes {}, and {} under load.",
                        time(sample, ROUND_TRIPS[0].0),
                        time(sample, ROUND_TRIPS[2].0)
                    )
                }))
            },
        ),
        RackCase::built_in(
            "clean_links",
            Kind::Nic,
            [
                "No port loses packets, or under load retransmits, loses a QP, flaps, or counts CRC or uncorrected FEC errors.",
                "The same pairs exchange 1,000 long datagrams at a low rate, and each port's counters are read round the full load.",
            ],
            "Clean or replace the cable and its optics, and look at the switch port's counters.",
            |rack| {
                let (survey, is_error) = (rack.links()?, |found: &Measurement| {
                    ["loss", "retransmissions", "failed_qps", "link_errors"].contains(&found.name.as_str())
                });
                Ok(rack.judge(&survey, &is_error, true, |sample| match sample.value("retransmissions") {
                    Some(_) => "Nothing was lost or retransmitted.".into(),
                    None => format!(
                        "No datagram was lost. {OUT_OF_REACH} retransmissions, which this NIC does not count."
                    ),
                }))
            },
        ),
    ]
}

fn is_rate(found: &Measurement) -> bool {
    found.name == "throughput"
}

fn throughput(rack: &mut Rack<'_>) -> Result<Findings> {
    let survey = rack.links()?;
    let share = |sample: &Sample| {
        format!(
            "It reaches {:.0}% of its link's speed.",
            100.0 * sample.value("throughput").unwrap_or_default()
        )
    };
    let mut findings = rack.judge(&survey, &is_rate, false, share);
    for port in (0..rack.ports.len()).filter(|&port| rack.misses_class(port, None).is_some()) {
        let other = format!(
            " {OUT_OF_REACH} its rate on the lossless class, which its QPs do not get; see `rocecheck doctor`."
        );
        findings.entry(rack.name(port).into()).and_modify(|found| found.reason += &other);
    }
    let settings = uniform::compare(rack);
    let slow = (0..rack.ports.len()).filter_map(|port| Some((port, survey.standing(port, &is_rate, false)?)));
    for (number, (port, Standing { sample, .. })) in
        Vec::from_iter(slow.filter(|(_, standing)| standing.verdict == Verdict::Fail)).into_iter().enumerate()
    {
        let odd = settings
            .get(rack.name(port))
            .filter(|found| found.verdict == Verdict::Fail)
            .map(|found| format!("{} ", found.reason));
        let mut cause = rack.cause(&survey, port, sample, number < MOST_EXAMINED)?;
        cause.extend(odd.filter(|_| !cause.contains("PCIe")));
        findings.entry(rack.name(port).into()).and_modify(|found| found.reason.insert_str(0, &cause));
    }
    Ok(findings)
}

impl Rack<'_> {
    /// Why `port` is slow in `sample`, as a sentence and a space. If it `may_try`, that can take a trial.
    fn cause(&mut self, survey: &Survey, port: usize, sample: &Sample, may_try: bool) -> Result<String> {
        let own = || survey.samples.iter().filter(|other| other.round == Round::Retest(port)).chain([sample]);
        let most = |name| own().filter_map(|sample| sample.value(name)).fold(0.0, f64::max);
        let device = self.lab.devices.iter().find(|device| device.name == self.name(port));
        // The fact names the card's own link only if that is better.
        let pcie = device.and_then(|device| device.facts.get("PCIe")).filter(|link| link.contains(", of "));
        // A sender alone cannot tell a slow host from a slow link. A receiver can: only a slow host makes its NIC ask for pauses.
        let inward =
            survey.samples.iter().filter(|other| other.pair.1 == port && other.round == sample.round);
        let pair = inward
            .max_by_key(|other| other.verdict(&is_rate))
            .filter(|best| best.verdict(&is_rate) == Verdict::Fail)
            .unwrap_or(sample)
            .pair;
        let cause = match pcie {
            _ if most("link_errors") > 0.0 => "Its link corrupts frames".into(),
            _ if most("loss") > 0.0 => format!("It loses {:.1}% of its packets", 100.0 * most("loss")),
            _ if most("retransmissions") > 0.0 && !self.probes => "It loses packets".into(),
            Some(link) => format!("Its PCIe link is narrow ({link})"),
            None if let Some(share) = sample.value("paused").filter(|&share| {
                share > MUCH_PAUSED && sample.pair.0 == port && sample.round == Round::Retest(port)
            }) =>
            {
                format!(
                    "It is paused for {:.0}% of the time, though nothing is congested; look at {}",
                    100.0 * share,
                    self.lab.switch_port(self.name(port))
                )
            }
            None if sample.verdict(&|found| found.name == ROUND_TRIPS[0].0) == Verdict::Fail => {
                "Its round trip is long, even when it is idle".into()
            }
            None if !may_try => return Ok(String::new()),
            None => match checks::bottleneck(&self.setup(pair), self.session.as_mut())? {
                Bottleneck::SendingHost if pair.0 == port => {
                    "Its host is slow, and cannot fill the link".into()
                }
                Bottleneck::ReceivingHost if pair.1 == port => {
                    "Its host is slow, and its NIC asks for pauses".into()
                }
                _ if most("retransmissions") > 0.0 => {
                    "Its link is slow, and loses packets only under load".into()
                }
                _ => "Its link is slow, and loses nothing".into(),
            },
        };
        Ok(format!("{cause}. "))
    }

    /// Each port's verdict in one `respect`. `passed` gives the reason for a pass.
    fn judge(
        &self,
        survey: &Survey,
        respect: Respect<'_>,
        event: bool,
        passed: impl Fn(&Sample) -> String,
    ) -> Findings {
        let found = |port: usize| {
            Some((
                self.name(port).into(),
                found(survey, port, (respect, event), &passed, &|port| self.name(port))?,
            ))
        };
        (0..self.ports.len()).filter_map(found).collect()
    }
}

/// What `survey` shows of `node` in one respect, with a row for each of its flows.
pub(super) fn found<'a>(
    survey: &Survey,
    node: usize,
    (respect, event): (Respect<'_>, bool),
    passed: &dyn Fn(&Sample) -> String,
    name: &dyn Fn(usize) -> &'a str,
) -> Option<Found> {
    let Standing { verdict, sample, proof } = survey.standing(node, respect, event)?;
    let judged =
        |sample: &Sample| Vec::from_iter(sample.measurements.iter().filter(|found| respect(found)).cloned());
    let text = |sample: &Sample| match sample.verdict(respect) {
        Verdict::Pass => passed(sample),
        _ => {
            let remarks: String = sample.remarks.iter().map(|remark| format!("; {remark}")).collect();
            format!(
                "From {} to {}: {}{remarks}.",
                name(sample.pair.0),
                name(sample.pair.1),
                outside(&judged(sample))
            )
        }
    };
    let row = |sample: &Sample| {
        let ends = [sample.pair.0, sample.pair.1].map(|end| name(end).to_owned());
        let partner = if sample.pair.0 == node { sample.pair.1 } else { sample.pair.0 };
        let is_bad =
            survey.standing(partner, respect, event).is_some_and(|theirs| theirs.verdict == Verdict::Fail);
        let cause = (is_bad && sample.verdict(respect) != Verdict::Pass)
            .then(|| format!("{} fails with others too.", name(partner)));
        Row {
            port: ends.join(" → "),
            testers: ends.into(),
            verdict: sample.verdict(respect),
            reason: text(sample),
            cause,
            measurements: judged(sample),
            attempt: None,
        }
    };
    let own = survey.samples.iter().filter(|sample| match sample.round {
        Round::Retest(suspect) => suspect == node,
        _ => sample.pair.0 == node || sample.pair.1 == node,
    });
    let reason = if verdict == Verdict::Pass { passed(sample) } else { format!("{} {proof}", text(sample)) };
    Some(Found { measurements: judged(sample), rows: own.map(row).collect(), ..Found::new(verdict, reason) })
}
