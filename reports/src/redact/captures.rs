//! A run's captures, with the aliases for their addresses.

use std::net::IpAddr;

use rocecheck_frames::anonymise::{self, Aliases};
use rocecheck_frames::capture::Record;
use rocecheck_frames::roce::Packet;
use rocecheck_frames::{Mac, lldp};

use super::aliases::Ranges;
use super::dictionary::Dictionary;
use super::text::Redactor;

/// Learns the addresses and the names in `frames`, which it spoils.
pub fn learn(frames: &mut [Record], dictionary: &mut Dictionary) {
    frames.iter_mut().for_each(|frame| anonymise::rewrite(frame, dictionary));
}

impl Aliases for Dictionary {
    fn mac(&mut self, mac: Mac) -> Mac {
        Self::mac(self, mac);
        mac
    }

    fn ip(&mut self, ip: IpAddr) -> IpAddr {
        Self::ip(self, ip);
        ip
    }

    fn system(&mut self, name: &str) -> String {
        self.host(name);
        self.name("host", name)
    }

    fn port(&mut self, name: &str) -> String {
        self.name("interface", name)
    }
}

struct Rewriting<'a>(&'a mut Dictionary, &'a Ranges);

impl Aliases for Rewriting<'_> {
    fn mac(&mut self, mac: Mac) -> Mac {
        self.1.mac(&mut self.0.numbers, mac)
    }

    fn ip(&mut self, ip: IpAddr) -> IpAddr {
        self.1.ip(&mut self.0.numbers, ip)
    }

    fn system(&mut self, name: &str) -> String {
        self.0.system(name)
    }

    fn port(&mut self, name: &str) -> String {
        self.0.port(name)
    }
}

/// Rewrites `frames`, and gives an address or a name that is still in one, if any is.
pub fn rewrite(frames: &mut [Record], redactor: &mut Redactor, ranges: &Ranges) -> Option<String> {
    frames.iter_mut().find_map(|frame| {
        anonymise::rewrite(frame, &mut Rewriting(&mut redactor.dictionary, ranges));
        left_in(&frame.bytes, redactor)
    })
}

fn left_in(frame: &[u8], redactor: &Redactor) -> Option<String> {
    let Dictionary { ips, macs, .. } = &redactor.dictionary;
    let packet = Packet::parse(frame);
    // Behind its Ethernet header, a packet has only fields that six bytes could match by chance.
    let searched = if packet.is_some() { &frame[..12] } else { frame };
    let is_telling = |mac: &Mac| mac.0.iter().filter(|byte| **byte != 0).count() > 1;
    let mut all = searched.array_windows().map(|bytes| Mac(*bytes));
    let mac = all.find(|mac| is_telling(mac) && macs.contains(mac)).map(String::from);
    let mut ends =
        packet.into_iter().flat_map(|packet| [packet.route.source.ip, packet.route.destination.ip]);
    let name = || {
        let text = lldp::is_lldp(frame).then(|| String::from_utf8_lossy(&frame[14..]))?;
        // A few letters may be among binary fields by chance.
        redactor
            .search(&text)
            .into_iter()
            .find(|(_, found)| found.len() > 3)
            .map(|(_, found)| found.to_owned())
    };
    mac.or_else(|| ends.find(|ip| ips.contains(ip)).map(|ip| ip.to_string())).or_else(name)
}
