//! The ethtool ioctls, with the layouts of Linux's `uapi/linux/ethtool.h`. Any user may make these.

use std::io;

use crate::host::{Driver, sys};

const GDRVINFO: u32 = 0x03;
const GPAUSEPARAM: u32 = 0x12;
const GSTRINGS: u32 = 0x1B;
const GSTATS: u32 = 0x1D;
const SS_STATS: u32 = 1;
const STRING: usize = 32;
const DRVINFO_LEN: usize = 196;
const N_STATS_AT: usize = 180;

fn word(bytes: &[u8], at: usize) -> u32 {
    u32::from_ne_bytes([bytes[at], bytes[at + 1], bytes[at + 2], bytes[at + 3]])
}

fn string(bytes: &[u8]) -> String {
    let text = bytes[..STRING].split(|&byte| byte == 0).next().unwrap_or_default();
    String::from_utf8_lossy(text).trim().to_owned()
}

pub(crate) fn driver(interface: &str) -> io::Result<Driver> {
    let info = sys::ethtool(interface, &[GDRVINFO], DRVINFO_LEN)?;
    let [name, version, firmware] = [0, 1, 2].map(|field| string(&info[4 + field * STRING..]));
    Ok(Driver { name, version, firmware })
}

pub(crate) fn pauses(interface: &str) -> io::Result<bool> {
    let answer = sys::ethtool(interface, &[GPAUSEPARAM], 16)?;
    Ok(word(&answer, 8) != 0 || word(&answer, 12) != 0)
}

/// The names are asked for every time, because the set changes with the configuration.
pub(crate) fn statistics(interface: &str) -> io::Result<Vec<(String, u64)>> {
    for _ in 0..3 {
        let count = word(&sys::ethtool(interface, &[GDRVINFO], DRVINFO_LEN)?, N_STATS_AT);
        if count == 0 {
            return Ok(Vec::new());
        }
        let names = sys::ethtool(interface, &[GSTRINGS, SS_STATS, count], 12 + count as usize * STRING)?;
        let values = sys::ethtool(interface, &[GSTATS, count], 8 + count as usize * 8)?;
        if word(&names, 8) == count && word(&values, 4) == count {
            let values = values[8..].as_chunks().0.iter().map(|bytes| u64::from_ne_bytes(*bytes));
            return Ok(names[12..].chunks_exact(STRING).map(string).zip(values).collect());
        }
    }
    Err(io::Error::other("their set keeps changing"))
}
