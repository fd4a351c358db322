//! What looks like an address, a host or a path, though the run does not know it.

use std::net::{IpAddr, Ipv4Addr};
use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::Regex;

/// What ends the name of a file, and never that of a host.
const EXTENSIONS: [&str; 7] = ["toml", "json", "pcap", "pcapng", "html", "xml", "pem"];
/// Folders that are alike on every machine.
const SYSTEM: [&str; 7] = ["/sys/", "/proc/", "/dev/", "/bin/", "/sbin/", "/lib/", "/usr/bin/"];

/// What was found, in the spelling by which equal ones are known.
#[derive(Debug, PartialEq)]
pub enum Found {
    Ip(IpAddr),
    /// The digits of a MAC address, a GUID or a GID.
    Hex(String),
    Host,
    Url,
    Path,
}

#[derive(Clone, Copy)]
enum Shape {
    Url,
    Login,
    Name,
    Path,
    Ipv4,
    Ipv6,
    Hex,
}

/// Group 1 of each is a candidate. Of two that find the same text, the first counts.
static PATTERNS: LazyLock<[(Shape, Regex); 9]> = LazyLock::new(|| {
    [
        (Shape::Url, r#"(?i)\b[a-z][a-z0-9+]*://([^\s'"`]*[^\s'"`.,:;)])"#),
        (Shape::Login, r"([\w.\x{AA}-\x{1FFF}-]+@[\w.\x{AA}-\x{1FFF}-]*\w)"),
        (Shape::Path, r#"(?:^|[\s'"`(=])(~?/[^\s'"`/]+/[^\s'"`]*[^\s'"`.,:;)])"#),
        (Shape::Ipv4, r"(\d+(?:\.\d+){3,})"),
        (Shape::Ipv4, r"(?i)\b(?:ip|ec2|host)-(\d+(?:-\d+){3})"),
        (Shape::Ipv6, r"(?i)([0-9a-f]*(?::[0-9a-f]*){2,}(?:\.\d+){0,4})"),
        (Shape::Hex, r"(?i)((?:[0-9a-f]{2}[:-]){5,}[0-9a-f]{2}|\b[0-9a-f]{4}(?:[.:-][0-9a-f]{4}){2,3}\b)"),
        (Shape::Hex, r"(?i)(?:^|[^0-9a-f])([0-9a-f]{12,})"),
        (Shape::Name, r"(?i)((?:[\w\x{AA}-\x{1FFF}][\w\x{AA}-\x{1FFF}-]*\.){2,}[a-z][a-z0-9]+)\b"),
    ]
    .map(|(shape, pattern)| (shape, Regex::new(pattern).expect("the patterns are constants")))
});

/// Everything in `text` that looks private. In a `version`, dotted numbers and names may be just that.
pub fn find(text: &str, version: bool) -> Vec<(Range<usize>, Found)> {
    let candidates = PATTERNS.iter().flat_map(|(shape, regex)| {
        regex.captures_iter(text).filter_map(move |found| Some((*shape, found.get(1)?.range())))
    });
    candidates.filter_map(|(shape, range)| confirm(shape, text, range, version)).collect()
}

fn confirm(shape: Shape, text: &str, range: Range<usize>, version: bool) -> Option<(Range<usize>, Found)> {
    let (before, part) = (&text[..range.start], &text[range.clone()]);
    let found = match shape {
        Shape::Url => Found::Url,
        Shape::Login => Found::Host,
        Shape::Path if SYSTEM.iter().any(|folder| part.starts_with(folder)) => return None,
        Shape::Path => Found::Path,
        Shape::Name => {
            let last = part.rsplit('.').next()?;
            let may_be_version = version || part.starts_with(|c: char| c.is_ascii_digit());
            let is_other =
                EXTENSIONS.contains(&last) || (may_be_version && !last.chars().all(char::is_alphabetic));
            (!is_other).then_some(Found::Host)?
        }
        Shape::Ipv4 => {
            // tcpdump puts the port behind a fifth dot.
            let end = part.match_indices('.').nth(3).map_or(part.len(), |(at, _)| at);
            let ip: Ipv4Addr = part[..end].replace('-', ".").parse().ok()?;
            let leads =
                before.split_whitespace().count() <= 1 || before.ends_with("pkg ") || before.ends_with('-');
            let is_version = version && leads && !is_of_a_site(ip);
            return (!is_version).then_some((range.start..range.start + end, Found::Ip(ip.into())));
        }
        Shape::Ipv6 => return ipv6(text, range),
        Shape::Hex => {
            let digits: String = part.chars().filter(char::is_ascii_hexdigit).collect();
            let is_number = part.bytes().all(|byte| byte.is_ascii_digit()) && !before.ends_with('x');
            // A PCI address, such as 0000:3b:00.0, has too few digits. A commit in a version has other counts.
            (!is_number && (!version || [12, 16].contains(&digits.len())))
                .then(|| Found::Hex(digits.to_lowercase()))?
        }
    };
    Some((range, found))
}

/// Whether `ip` lies in a range that sites number their hosts from.
fn is_of_a_site(ip: Ipv4Addr) -> bool {
    let is_shared = matches!(ip.octets(), [100, 64..=127, ..] | [198, 18 | 19, ..]);
    ip.is_private() || ip.is_link_local() || ip.is_documentation() || is_shared
}

/// A label may come before the address (`gid:fe80::1`), and a colon or a port after it. `pfc::ab` is none.
fn ipv6(text: &str, range: Range<usize>) -> Option<(Range<usize>, Found)> {
    let (start, part) = (range.start, &text[range.clone()]);
    let starts = [Some(0), part.find(':').map(|at| at + 1)];
    let ends = [Some(part.len()), part.rfind('.'), part.rfind(':')];
    let spans =
        starts.into_iter().flatten().flat_map(|from| ends.into_iter().flatten().map(move |to| (from, to)));
    spans.filter(|(from, to)| from + 2 < *to).find_map(|(from, to)| {
        let range = start + from..start + to;
        let apart = !text[..range.start].ends_with(char::is_alphanumeric)
            && !text[range.end..].starts_with(char::is_alphanumeric);
        let ip: IpAddr = text[range.clone()].parse().ok().filter(|_| apart)?;
        Some((range, Found::Ip(ip.to_canonical())))
    })
}
