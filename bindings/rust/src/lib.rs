//! Hear of released memory, and cache registrations that never go stale.
//!
//! A runtime starts with `Session`, and a plugin with [`plugin!`]. A failed call gives an
//! [`std::io::Error`] of the errno's kind, with the library's message.
#![warn(missing_docs)]

#[cfg(feature = "embed")]
mod backlog;
#[cfg(feature = "embed")]
mod cache;
mod event;
pub mod plugin;
#[cfg(feature = "embed")]
mod session;
pub mod sys;
#[cfg(feature = "uring")]
mod uring;

pub use event::Release;
#[cfg(feature = "uring")]
pub use uring::Uring;
#[cfg(feature = "embed")]
pub use {
    backlog::{Backlog, Scope},
    cache::{Cache, CacheOptions, CacheStatistics, Region, Registrar, Registration},
    session::{Coverage, LoadedPlugin, Session, Subscription},
};

use std::ffi::{CStr, CString};
use std::io;
use std::os::raw::{c_char, c_int};
use std::panic::{catch_unwind, AssertUnwindSafe};

/// # Safety
/// `message` is a C string.
unsafe fn error_of(result: c_int, message: *const c_char) -> io::Error {
    let kind = io::Error::from_raw_os_error(-result).kind();
    io::Error::new(kind, CStr::from_ptr(message).to_string_lossy())
}

/// Runs the user's code for the library, and turns its error or panic into what C expects.
fn for_c(
    set_error: unsafe extern "C" fn(c_int, *const c_char) -> c_int,
    work: impl FnOnce() -> io::Result<()>,
) -> c_int {
    const EIO: c_int = 5;
    const ENOMEM: c_int = 12;
    let error = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(())) => return 0,
        Ok(Err(error)) => error,
        Err(_) => io::Error::new(io::ErrorKind::Other, "it panicked"),
    };
    let number = match error.raw_os_error() {
        Some(number) if number > 0 => number,
        _ if error.kind() == io::ErrorKind::OutOfMemory => ENOMEM,
        _ => EIO,
    };
    let message = CString::new(error.to_string().replace('\0', " ")).unwrap_or_default();
    // SAFETY: the message is copied.
    unsafe { set_error(number, message.as_ptr()) }
}
