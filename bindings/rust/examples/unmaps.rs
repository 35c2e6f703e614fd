//! A plugin that counts calls of munmap.
//!
//!     cargo build --release --no-default-features --example unmaps
//!     patch-audit run --plugin target/release/examples/libunmaps.so:from=64k -- ./program

use reltap::plugin::{Host, Plugin};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::Arc;

#[derive(Default)]
struct Counts {
    calls: AtomicUsize,
    bytes: AtomicUsize,
}

struct Unmaps(Arc<Counts>);

impl Plugin for Unmaps {
    fn open(host: &Host) -> std::io::Result<Self> {
        let from = host.number("from").unwrap_or(0) as usize;
        let counts = Arc::new(Counts::default());
        let plugin = Self(counts.clone());
        let count = move |release: &reltap::Release| {
            let bytes = release.addresses.len();
            if release.cause == reltap::sys::RELTAP_CAUSE_MUNMAP && bytes >= from {
                counts.calls.fetch_add(1, Relaxed);
                counts.bytes.fetch_add(bytes, Relaxed);
            }
        };
        // SAFETY: it only adds to atomics.
        unsafe { host.on_release(count) }?;
        Ok(plugin)
    }

    fn report(&self) {
        let (calls, bytes) = (self.0.calls.load(Relaxed), self.0.bytes.load(Relaxed));
        eprintln!("unmaps: {calls} calls, {bytes} bytes");
    }
}

reltap::plugin!(
    Unmaps, "unmaps", "1.0", "counts calls of munmap",
    from: size = "0", "leave out smaller calls",
);
