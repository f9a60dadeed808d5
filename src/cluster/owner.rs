//! Processes that have no token trust only those of their own user. Both ends of a connection over
//! loopback are in the kernel's tables of TCP sockets, each with the user who opened it.

use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use tonic::Status;
use tonic::transport::server::TcpConnectInfo;

/// A read of the tables can skip a socket while others are being closed.
const ATTEMPTS: usize = 3;

/// Refuses the call unless the same user has both ends of its `connection`.
pub fn check_caller(connection: Option<&TcpConnectInfo>) -> Result<(), Status> {
    let ends = connection.and_then(|ends| ends.local_addr.zip(ends.remote_addr));
    let users = |(worker, caller)| {
        let tables = read_tables();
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

/// Says why not, unless the user who has connected from `caller` also listens at `worker`, on loopback.
pub fn check_worker(caller: SocketAddr, worker: SocketAddr) -> Result<(), &'static str> {
    if !worker.ip().to_canonical().is_loopback() {
        return Err("it is not on loopback, so its caller needs a token");
    }
    let users = |_| {
        let tables = read_tables();
        user_of(&tables, caller, worker).zip(listener_at(&tables, worker))
    };
    match (0..ATTEMPTS).find_map(users) {
        Some((own, listener)) if own == listener => Ok(()),
        Some(_) => Err("it is another user's, so its caller needs a token"),
        None => {
            Err("its caller has no token, and /proc/net/tcp does not tell which user listens there")
        }
    }
}

fn read_tables() -> String {
    let read = |table| fs::read_to_string(table).unwrap_or_default();
    read("/proc/net/tcp") + &read("/proc/net/tcp6")
}

/// The user whose socket takes connections to `address`. The connection itself has none until it is accepted.
fn listener_at(tables: &str, address: SocketAddr) -> Option<u32> {
    let [any_v4, any_v6]: [IpAddr; 2] =
        [Ipv4Addr::UNSPECIFIED.into(), Ipv6Addr::UNSPECIFIED.into()];
    let own = address.ip().to_canonical();
    // The kernel tries them in this order.
    let candidates =
        [Some(own), own.is_ipv4().then_some(any_v4), Some(any_v6)].into_iter().flatten();
    let mut ends = candidates.flat_map(|ip| [any_v4, any_v6].map(|nobody| (ip, nobody)));
    ends.find_map(|(ip, nobody)| user_of(tables, (ip, address.port()).into(), (nobody, 0).into()))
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
   3: 0100007F:1CF2 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1004        0 75 1
   4: 00000000:1CF2 00000000:0000 0A 00000000:00000000 00:00000000 00000000  1005        0 76 1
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
    fn the_closest_listener_counts() {
        let user = |address: &str| listener_at(TABLES, address.parse().unwrap());
        let users = ["127.0.0.1:7410", "127.0.0.2:7410", "[::1]:7410", "127.0.0.1:7411"].map(user);
        assert_eq!(users, [Some(1004), Some(1005), None, None]);
    }

    #[test]
    fn a_worker_beyond_loopback_is_refused() {
        let [caller, worker] = ["192.0.2.1:40000", "192.0.2.2:7410"].map(|it| it.parse().unwrap());
        assert!(check_worker(caller, worker).unwrap_err().contains("needs a token"));
    }

    #[test]
    fn an_unknown_caller_is_refused() {
        assert!(check_caller(None).unwrap_err().message().contains("does not tell which user"));
    }
}
