//! Redis over TCP. A batch of commands is sent whole, and its replies are read to the end.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Instant;

use rocecheck_devices::switch::{Access, MAX_REPLY, host};

use super::channel::{too_large, too_slow};

const PORT: u16 = 6379;

/// Sends `commands` to the URL, and gives all that came back.
pub(super) fn exchange(access: &Access, commands: &[Vec<String>]) -> Result<Vec<u8>, String> {
    let uri = access.uri()?;
    let mut request = String::new();
    for words in commands.iter().chain([&vec!["QUIT".into()]]) {
        request += &format!("*{}\r\n", words.len());
        request.extend(words.iter().map(|word| format!("${}\r\n{word}\r\n", word.len())));
    }
    let start = Instant::now();
    let left = || {
        let left = access.timeout.checked_sub(start.elapsed()).filter(|left| !left.is_zero());
        left.ok_or(io::Error::from(ErrorKind::TimedOut))
    };
    let mut reply = Vec::new();
    let mut talk = || {
        let mut stream = Err(ErrorKind::NotFound.into());
        for address in (host(&uri), uri.port_u16().unwrap_or(PORT)).to_socket_addrs()? {
            stream = stream.or_else(|_: io::Error| TcpStream::connect_timeout(&address, left()?));
        }
        let mut stream = stream?;
        stream.set_write_timeout(Some(left()?))?;
        // A server that turns us away says why before it closes, so its words are read in any case.
        let sent = stream.write_all(request.as_bytes());
        let mut chunk = vec![0; 1 << 16];
        while reply.len() <= MAX_REPLY {
            stream.set_read_timeout(Some(left()?))?;
            match stream.read(&mut chunk)? {
                0 => break,
                read => reply.extend(&chunk[..read]),
            }
        }
        sent
    };
    match talk() {
        _ if reply.len() > MAX_REPLY => Err(too_large()),
        Err(error) if matches!(error.kind(), ErrorKind::TimedOut | ErrorKind::WouldBlock) => {
            Err(too_slow(access))
        }
        Err(error) if reply.is_empty() => Err(format!(
            "{error}; SONiC's Redis listens only on the switch itself, so use `ssh` instead of `url`, or a tunnel"
        )),
        _ => Ok(reply),
    }
}
