//! What a device says of its settings, against what its lab expects.

use rocecheck_core::profile::show;

use crate::kit::*;

pub(crate) const CASES: &[&Case] = &[&AS_EXPECTED];

const AS_EXPECTED: Case = Case {
    id: "config::as_expected",
    requirement: "The device is set as its lab file expects.",
    source: (Level::Configuration, "The device's expect table in the lab file"),
    method: "Each expected setting that can be read from the device is compared. Nothing is sent, so a pass \
             says nothing of what the device does.",
    advice: "An upgrade or a restart may have reset it. Set the device back, or correct `expect` in the lab file.",
    needs: &[Need::Expectations],
    extras: Extras::QUICK,
    experiment: |_, _| Ok(()),
    judge: |setup, _, checks| {
        let changed = setup.expectations.iter().filter(|setting| setting.found != setting.expected);
        let changed: Vec<String> = changed
            .map(|setting| {
                let [found, expected] =
                    [&setting.found, &setting.expected].map(|value| show(&setting.key, value));
                format!("{} is {found}, and {expected} is expected.", setting.key)
            })
            .collect();
        checks.forbid("settings_changed", changed.len(), changed.join(" "));
        let compared = rocecheck_core::text::plural(setup.expectations.len(), "setting");
        Ok(format!("The device reports {compared} as expected."))
    },
};
