//! Queries are admitted to a device's memory in the order of their arrival.
//!
//! A permit claims the memory that a shard is expected to need. Once one permit of a query is
//! admitted to a device, so are its others, or the query could wait for itself. Permits are
//! advisory: each allocation must still fit the limit, and a sink that waits too long goes ahead.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// A shard that needs no more than the memory limit divided by this waits for no other.
const SMALL_PART: usize = 32;

static CLAIMS: Mutex<Vec<Claim>> = Mutex::new(Vec::new());
static LEAVING: Condvar = Condvar::new();

#[derive(Clone, Copy, PartialEq)]
struct Claim {
    number: u64,
    query: usize,
    device: usize,
    bytes: usize,
}

pub fn permits_on(device: usize) -> usize {
    CLAIMS.lock().iter().filter(|claim| claim.device == device).count()
}

pub struct Permit {
    claim: Claim,
    limit: usize,
}

impl Permit {
    pub fn take(query: usize, device: usize, bytes: usize, limit: usize) -> Permit {
        static NUMBERS: AtomicU64 = AtomicU64::new(0);
        let claim =
            Claim { number: NUMBERS.fetch_add(1, Relaxed), query, device, bytes: bytes.min(limit) };
        CLAIMS.lock().push(claim);
        Permit { claim, limit }
    }

    /// Waits up to `longest` for this permit's turn. Returns how many permits are still ahead of
    /// it, which is 0 once its claim and all earlier claims fit together.
    pub fn wait(&self, longest: Duration) -> usize {
        let mut claims = CLAIMS.lock();
        LEAVING.wait_while_for(&mut claims, |claims| self.ahead(claims) > 0, longest);
        self.ahead(&claims)
    }

    fn ahead(&self, claims: &[Claim]) -> usize {
        let on_device = claims.iter().filter(|claim| claim.device == self.claim.device);
        let earlier = on_device.take_while(|claim| claim.query != self.claim.query);
        let is_first =
            |claim: &&Claim| (claim.query, claim.device) == (self.claim.query, self.claim.device);
        let first = claims.iter().find(is_first).unwrap_or(&self.claim);
        let claimed =
            earlier.clone().fold(first.bytes, |sum, claim| sum.saturating_add(claim.bytes));
        let is_small = self.claim.bytes.min(first.bytes) <= self.limit / SMALL_PART;
        if is_small || claimed <= self.limit { 0 } else { earlier.count() }
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        CLAIMS.lock().retain(|claim| *claim != self.claim);
        LEAVING.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn large_shards_go_in_order_and_small_ones_at_once() {
        let unused_device = 77;
        let take = |bytes| Permit::take(bytes, unused_device, bytes, 1000);
        let [first, second, third, small] = [600, 5000, 300, 20].map(take);
        let ahead = |permit: &Permit| permit.wait(Duration::ZERO);
        assert_eq!([&first, &second, &third, &small].map(ahead), [0, 1, 2, 0]);
        assert_eq!(
            ahead(&Permit::take(600, unused_device, 900, 1000)),
            0,
            "it is of the first query"
        );
        drop(first);
        assert_eq!([&second, &third].map(ahead), [0, 1]);
        std::thread::spawn(|| drop(second));
        assert_eq!((third.wait(Duration::from_secs(60)), permits_on(unused_device)), (0, 2));
    }
}
