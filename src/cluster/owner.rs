//! A worker that has no token serves only the user who started it. Both ends of a connection over
//! loopback are in the kernel's tables of TCP sockets, each with the user who opened it.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use tonic::Status;
use tonic::transport::server::TcpConnectInfo;

/// A read of the tables can skip a socket while others are being closed.
const ATTEMPTS: usize = 3;

/// Refuses the call unless the same user has both ends of its `connection`.
pub fn check(connection: Option<&TcpConnectInfo>) -> Result<(), Status> {
    let ends = connection.and_then(|ends| ends.local_addr.zip(ends.remote_addr));
    let users = |(worker, caller)| {
        let read = |table| fs::read_to_string(table).unwrap_or_default();
        let tables = read("/proc/net/tcp") + &read("/proc/net/tcp6");
        user_of(&tables, worker, caller).zip(user_of(&tables, caller, worker))
    };
    match ends.and_then(|ends| (0..ATTEMPTS).find_map(|_| users(ends))) {
        Some((owner, caller)) if owner == caller => Ok(()),
        Some(_) => Err(Status::unauthenticated(
            "it has no token, so it serves only the user who started it",
        )),
        None => Err(Status::unauthenticated(
            "it has no token, and /proc/net/tcp does not tell which user is calling",
        )),
    }
}

/// The user who has a socket open from `local` to `remote`.
fn user_of(tables: &str, local: SocketAddr, remote: SocketAddr) -> Option<u32> {
    let is = |text, end: SocketAddr| parse(text) == Some((end.ip().to_canonical(), end.port()));
    tables.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        // A socket that has been closed has no inode, and is listed as root's.
        [_, from, to, _, _, _, _, user, _, inode, ..]
            if inode != "0" && is(from, local) && is(to, remote) =>
        {
            user.parse().ok()
        }
        _ => None,
    })
}

/// The kernel prints an address as hexadecimal words of 32 bits, in the machine's byte order.
fn parse(end: &str) -> Option<(IpAddr, u16)> {
    let (address, port) = end.split_once(':')?;
    let mut bytes = Vec::new();
    for start in (0..address.len()).step_by(8) {
        bytes.extend(u32::from_str_radix(address.get(start..start + 8)?, 16).ok()?.to_ne_bytes());
    }
    let address = match <[u8; 4]>::try_from(&bytes[..]) {
        Ok(short) => IpAddr::from(short),
        Err(_) => IpAddr::from(<[u8; 16]>::try_from(bytes).ok()?),
    };
    Some((address.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(all(test, target_endian = "little"))]
mod tests {
    use super::*;

    const TABLES: &str = "\
  sl  local_address rem_address   st tx_queue rx_queue tr tm->when retrnsmt   uid  timeout inode
   0: 0100007F:1CF2 0100007F:9C40 01 00000000:00000000 00:00000000 00000000  1000        0 71 1
   1: 0100007F:9C40 0100007F:1CF2 01 00000000:00000000 00:00000000 00000000  1001        0 72 1
   2: 0100007F:9C41 0100007F:1CF2 05 00000000:00000000 03:00000000 00000000     0        0 0 3
   0: 0000000000000000FFFF00000100007F:9C42 0000000000000000FFFF00000100007F:1CF2 01 0:0 0:0 0 1002 0 73
   1: 00000000000000000000000001000000:9C40 00000000000000000000000001000000:1CF2 01 0:0 0:0 0 1003 0 74";

    #[test]
    fn each_open_socket_has_its_own_user() {
        let user =
            |from: &str, to: &str| user_of(TABLES, from.parse().unwrap(), to.parse().unwrap());
        assert_eq!(user("127.0.0.1:7410", "127.0.0.1:40000"), Some(1000));
        assert_eq!(user("127.0.0.1:40000", "127.0.0.1:7410"), Some(1001));
        assert_eq!(user("127.0.0.1:40001", "127.0.0.1:7410"), None);
        assert_eq!(user("127.0.0.1:40002", "127.0.0.1:7410"), Some(1002));
        assert_eq!(user("[::1]:40000", "[::1]:7410"), Some(1003));
        assert_eq!(user("127.0.0.2:40000", "127.0.0.1:7410"), None);
    }

    #[test]
    fn an_unknown_caller_is_refused() {
        assert!(check(None).unwrap_err().message().contains("does not tell which user"));
    }
}
