//! Releases, gathered by the library and read later.

use crate::session::{check, Handle};
use crate::{sys, Session, Subscription};
use std::ffi::c_void;
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::io::BorrowedFd;
use std::panic::{catch_unwind, resume_unwind, AssertUnwindSafe};
use std::sync::Mutex;

/// Whose releases to hear.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Those of the ranges given to [`Subscription::watch`].
    Watched,
    /// Those of all memory.
    All,
}

impl Scope {
    pub(crate) fn flags(self) -> u32 {
        match self {
            Self::Watched => sys::RELTAP_SUBSCRIBE_WATCHED,
            Self::All => 0,
        }
    }
}

/// A [`Subscription`] whose releases wait to be drained, so that no code of yours runs inside one.
#[derive(Debug)]
pub struct Backlog<'session> {
    subscription: Subscription<'session>, // dropped first
    list: Handle,
    draining: Mutex<()>,
}

impl<'session> Backlog<'session> {
    /// Starts to gather releases.
    pub fn new(session: &'session Session, scope: Scope) -> io::Result<Self> {
        // SAFETY: the list outlives the subscription.
        unsafe {
            let list = Handle::make(
                |out| sys::reltap_backlog_open(out),
                sys::reltap_backlog_close,
            )?;
            let options = sys::reltap_subscribe_options {
                flags: scope.flags(),
                backlog: list.0,
                ..Default::default()
            };
            let subscription =
                Subscription::make(|out| sys::reltap_subscribe(session.0 .0, &options, out))?;
            Ok(Self {
                subscription,
                list,
                draining: Mutex::new(()),
            })
        }
    }

    /// Whether a release of any of those addresses has yet to be acted on.
    pub fn overlaps(&self, addresses: Range<usize>) -> bool {
        // SAFETY: the memory is not touched.
        unsafe {
            sys::reltap_backlog_overlaps(self.list.0, addresses.start, addresses.len() as u64) > 0
        }
    }

    /// Calls `act` for what has been released. A range that starts at 0 means that anything may have
    /// been: ask for the coverage again. If `act` panics, that range and the rest stay pending.
    pub fn drain<F: FnMut(Range<usize>)>(&self, act: F) {
        struct Drain<F>(F, *mut c_void, std::thread::Result<()>);
        unsafe extern "C" fn call<F: FnMut(Range<usize>)>(
            start: usize,
            length: u64,
            data: *mut c_void,
        ) {
            let Drain(act, list, outcome) = &mut *data.cast::<Drain<F>>();
            if outcome.is_ok() {
                *outcome = catch_unwind(AssertUnwindSafe(|| act(start..start + length as usize)));
            }
            if outcome.is_err() {
                sys::reltap_backlog_add(*list, start, length);
            }
        }
        let mut drain = Drain(act, self.list.0, Ok(()));
        let turn = self.draining.lock();
        // SAFETY: only this thread drains, and `drain` outlives the call.
        unsafe {
            sys::reltap_backlog_drain(self.list.0, call::<F>, std::ptr::addr_of_mut!(drain).cast())
        };
        drop(turn);
        drain.2.unwrap_or_else(|panic| resume_unwind(panic));
    }

    /// A descriptor that is readable while there is something to drain. Do not read it.
    pub fn descriptor(&self) -> io::Result<BorrowedFd<'_>> {
        // SAFETY: it stays open as long as the list.
        unsafe {
            check(sys::reltap_backlog_descriptor(self.list.0))
                .map(|number| BorrowedFd::borrow_raw(number))
        }
    }
}

impl<'session> Deref for Backlog<'session> {
    type Target = Subscription<'session>;

    fn deref(&self) -> &Self::Target {
        &self.subscription
    }
}
