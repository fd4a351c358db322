//! Finding the bad ones among many: all are paired at once for two rounds, and the suspects then tried with good ones.
//!
//! A node is a port or a switch. Each round has it at most once at each end of a flow.

use rocecheck_core::record::{Measurement, Verdict};

use super::verdict_of;
use crate::kit::*;

/// A sender and a receiver.
pub(super) type Pair = (usize, usize);

/// How often a suspect must fail with a good partner.
const RETESTS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Round {
    Paired,
    /// This suspect, with a node that is good.
    Retest(usize),
    /// A pair that failed once, though both of its nodes are good.
    Repeat,
}

#[derive(Clone, Debug)]
pub(super) struct Sample {
    pub pair: Pair,
    pub round: Round,
    pub measurements: Vec<Measurement>,
    /// What else the evidence tells, as parts of sentences.
    pub remarks: Vec<String>,
}

/// Which measurements a case judges.
pub(super) type Respect<'a> = &'a dyn Fn(&Measurement) -> bool;

impl Sample {
    pub fn new(pair: Pair, measurements: Vec<Measurement>) -> Self {
        Self { pair, round: Round::Paired, measurements, remarks: Vec::new() }
    }

    pub fn verdict(&self, respect: Respect<'_>) -> Verdict {
        verdict_of(self.measurements.iter().filter(|found| respect(found)))
    }

    fn passes(&self) -> bool {
        self.verdict(&|_| true) == Verdict::Pass
    }

    pub fn value(&self, name: &str) -> Option<f64> {
        self.measurements.iter().find(|found| found.name == name)?.value
    }

    fn has(&self, node: usize, sends: bool) -> bool {
        node == if sends { self.pair.0 } else { self.pair.1 }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Survey {
    pub samples: Vec<Sample>,
    /// The nodes that passed in every respect, in each direction.
    pub good: Vec<usize>,
}

/// A node's verdict, and the sample that shows it.
pub(super) struct Standing<'a> {
    pub verdict: Verdict,
    pub sample: &'a Sample,
    /// Why the sample counts against this node, or why that is not known, as a sentence.
    pub proof: &'static str,
}

impl Survey {
    /// `measure` runs one round. `compare` then sets the limits that follow from the like nodes in the first rounds.
    pub fn take(
        groups: &[Vec<usize>],
        mut measure: impl FnMut(&[Pair]) -> Result<Vec<Sample>>,
        compare: impl Fn(&[Sample], &mut [Sample]),
    ) -> Result<Self> {
        let mut first = Vec::new();
        for stride in [1, 2] {
            let ring = |nodes: &Vec<usize>| {
                Vec::from_iter((0..nodes.len()).map(|at| (nodes[at], nodes[(at + stride) % nodes.len()])))
            };
            // Two nodes have only each other.
            let pairs = groups.iter().flat_map(|nodes| {
                if nodes.len() == 2 { vec![(nodes[0], nodes[1]), (nodes[1], nodes[0])] } else { ring(nodes) }
            });
            first.extend(measure(&Vec::from_iter(pairs))?);
        }
        let mut samples = first.clone();
        compare(&first, &mut samples);
        let mut round = |pairs: Vec<(Pair, Round)>| {
            let mut measured = if pairs.is_empty() {
                Vec::new()
            } else {
                measure(&Vec::from_iter(pairs.iter().map(|&(pair, _)| pair)))?
            };
            compare(&first, &mut measured);
            measured.iter_mut().zip(pairs).for_each(|(sample, (_, round))| sample.round = round);
            Ok::<_, EarlyVerdict>(measured)
        };
        let is_good = |node: &usize| {
            [true, false]
                .iter()
                .all(|&sends| samples.iter().any(|sample| sample.has(*node, sends) && sample.passes()))
        };
        let (mut good, suspects): (Vec<usize>, Vec<usize>) =
            groups.iter().flatten().partition(|node| is_good(node));

        let mut odd = Vec::from_iter(
            samples
                .iter()
                .filter(|sample| {
                    !sample.passes() && good.contains(&sample.pair.0) && good.contains(&sample.pair.1)
                })
                .map(|sample| sample.pair),
        );
        odd.sort_unstable();
        odd.dedup();
        while !odd.is_empty() {
            let mut batch = Vec::<Pair>::new();
            odd.retain(|&pair| {
                let clashes = batch.iter().any(|other| other.0 == pair.0 || other.1 == pair.1);
                batch.extend((!clashes).then_some(pair));
                clashes
            });
            samples.extend(round(batch.into_iter().map(|pair| (pair, Round::Repeat)).collect())?);
        }
        for sends in [true, false] {
            let mut open = if good.is_empty() { Vec::new() } else { suspects.clone() };
            for turn in 0..RETESTS {
                for batch in with_partners(&open, groups, &good, turn) {
                    let flow = |(suspect, partner)| {
                        (if sends { (suspect, partner) } else { (partner, suspect) }, Round::Retest(suspect))
                    };
                    let measured = round(batch.into_iter().map(flow).collect())?;
                    open.retain(|&suspect| {
                        !measured
                            .iter()
                            .any(|sample| sample.round == Round::Retest(suspect) && sample.passes())
                    });
                    samples.extend(measured);
                }
            }
        }
        good.extend(suspects.into_iter().filter(|&suspect| {
            let mut retests =
                samples.iter().filter(|sample| sample.round == Round::Retest(suspect)).peekable();
            retests.peek().is_some() && retests.all(Sample::passes)
        }));
        good.sort_unstable();
        Ok(Self { samples, good })
    }

    /// `None` if `node` took no part. An `event`, such as a loss, counts though it does not come again.
    pub fn standing(&self, node: usize, respect: Respect<'_>, event: bool) -> Option<Standing<'_>> {
        let direction = |sends: bool| {
            let of_round = |round| {
                self.samples.iter().filter(move |sample| sample.has(node, sends) && sample.round == round)
            };
            let verdict = |sample: &&Sample| sample.verdict(respect);
            let standing = |verdict, sample, proof| Some(Standing { verdict, sample, proof });
            if let Some((worst, best)) = of_round(Round::Retest(node))
                .min_by_key(verdict)
                .zip(of_round(Round::Retest(node)).max_by_key(verdict))
            {
                return match verdict(&worst) == verdict(&best) {
                    true => standing(verdict(&worst), worst, "That partner is known to be good."),
                    false => standing(Verdict::Inconclusive, worst, "But it passed when it was tried again."),
                };
            }
            for again in of_round(Round::Repeat) {
                let once = of_round(Round::Paired)
                    .find(|sample| sample.pair == again.pair && verdict(sample) != Verdict::Pass);
                match once {
                    Some(_) if verdict(&again) != Verdict::Pass => {
                        return standing(
                            Verdict::Inconclusive,
                            again,
                            "Both pass with others, so the cause lies on the path between them.",
                        );
                    }
                    Some(once) if event => {
                        return standing(
                            Verdict::Inconclusive,
                            once,
                            "It did not come again, so its cause is unknown.",
                        );
                    }
                    _ => {}
                }
            }
            let best = of_round(Round::Paired).max_by_key(verdict)?;
            standing(
                verdict(&best),
                best,
                "No partner is known to be good, so either end could be the cause, or something that all share.",
            )
        };
        [true, false].into_iter().filter_map(direction).min_by_key(|standing| standing.verdict)
    }
}

/// Rounds in which each of `suspects` has a `good` partner of its own, from its group if that has any. Each `turn` takes others.
fn with_partners(suspects: &[usize], groups: &[Vec<usize>], good: &[usize], turn: usize) -> Vec<Vec<Pair>> {
    let mut rounds = Vec::<Vec<Pair>>::new();
    for (number, &suspect) in suspects.iter().enumerate() {
        let mut near = Vec::from_iter(
            groups
                .iter()
                .filter(|nodes| nodes.contains(&suspect))
                .flatten()
                .copied()
                .filter(|node| good.contains(node)),
        );
        if near.is_empty() {
            near = good.into();
        }
        let first = (number + turn) % near.len();
        near.rotate_left(first);
        let free = |round: &Vec<Pair>| {
            near.iter().copied().find(|&partner| round.iter().all(|&(_, taken)| taken != partner))
        };
        match rounds.iter_mut().find_map(|round| Some((free(round)?, round))) {
            Some((partner, round)) => round.push((suspect, partner)),
            None => rounds.push(vec![(suspect, near[0])]),
        }
    }
    rounds
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::super::forbidden;
    use super::*;

    #[rstest]
    #[case(3, &[1])]
    #[case(8, &[2, 3])]
    #[case(8, &[1, 2, 4])]
    #[case(4096, &[0, 1, 2, 3, 5, 6, 77, 4095])]
    fn the_bad_nodes_are_named_in_a_few_rounds_however_many_there_are(
        #[case] count: usize,
        #[case] bad: &[usize],
    ) {
        let mut rounds = 0;
        let measure = |pairs: &[Pair]| {
            rounds += 1;
            let sample = |&(from, to): &Pair| {
                Sample::new(
                    (from, to),
                    vec![forbidden("lost", Some((bad.contains(&from) || bad.contains(&to)).into()))],
                )
            };
            Ok(pairs.iter().map(sample).collect())
        };
        let survey = Survey::take(&[Vec::from_iter(0..count)], measure, |_, _| ()).unwrap();
        let with = |verdict| {
            Vec::from_iter(
                (0..count).filter(|&node| survey.standing(node, &|_| true, true).unwrap().verdict == verdict),
            )
        };
        assert_eq!((&with(Verdict::Fail)[..], with(Verdict::Pass).len()), (bad, count - bad.len()));
        assert!(rounds <= if count > 8 { 6 } else { 10 }, "{rounds}");
    }
}
