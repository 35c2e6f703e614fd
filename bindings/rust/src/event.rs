//! Release callbacks, for embedders and plugins alike.

use crate::sys;
use std::ffi::c_void;
use std::ops::Range;
use std::os::raw::c_int;
use std::panic::{catch_unwind, AssertUnwindSafe};

/// Whole pages that are about to lose their contents or their mapping.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Release {
    /// Starts at 0 if anything may have been released.
    pub addresses: Range<usize>,
    /// Such as [`sys::RELTAP_CAUSE_MUNMAP`].
    pub cause: u16,
    /// Such as [`sys::RELTAP_FLAG_LATE`].
    pub flags: u32,
}

/// Subscribes a closure, which the library drops when the subscription ends.
pub(crate) unsafe fn subscribe<F: Fn(&Release) + Send + Sync + 'static>(
    subscribe: sys::Subscribe,
    session: *mut c_void,
    flags: u32,
    callback: F,
    handle: *mut *mut c_void,
) -> c_int {
    unsafe extern "C" fn call<F: Fn(&Release)>(event: *const sys::reltap_event, data: *mut c_void) {
        let start = (*event).address as usize;
        let release = Release {
            addresses: start..start + (*event).length as usize,
            cause: (*event).cause,
            flags: (*event).flags,
        };
        abort_on_panic(|| (*data.cast::<F>())(&release));
    }
    unsafe extern "C" fn end<F>(data: *mut c_void) {
        abort_on_panic(|| drop(Box::from_raw(data.cast::<F>())));
    }
    let options = sys::reltap_subscribe_options {
        events: sys::RELTAP_EVENT_RELEASE,
        flags,
        callback: Some(call::<F>),
        data: Box::into_raw(Box::new(callback)).cast(),
        on_end: Some(end::<F>),
        ..Default::default()
    };
    let result = subscribe(session, &options, handle);
    if result < 0 {
        end::<F>(options.data);
    }
    result
}

fn abort_on_panic(work: impl FnOnce()) {
    if catch_unwind(AssertUnwindSafe(work)).is_err() {
        std::process::abort();
    }
}
