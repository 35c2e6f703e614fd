//! A plugin in Rust, with no crates and no bindings generator. It counts calls of munmap.
//!
//!     rustc --edition 2021 --crate-type cdylib -O -C panic=abort unmaps.rs -o unmaps.so
//!     patch-audit run --plugin ./unmaps.so -- ./program

use std::ffi::c_void;
use std::io::Write;
use std::mem::size_of;
use std::os::raw::{c_char, c_int};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

// From reltap/plugin.h and reltap/events.h. A struct that the host fills may be declared only as
// far as it is read.

const EVENT_RELEASE: u32 = 1 << 0;
const CAUSE_MUNMAP: u16 = 2;

#[repr(C)]
struct Event {
    size: u32,
    kind: u32,
    cause: u16,
    source: u16,
    flags: u32,
    address: *mut c_void,
    length: u64,
}

#[repr(C)]
struct SubscribeOptions {
    size: u32,
    events: u32,
    flags: u32,
    priority: i32,
    callback: extern "C" fn(&Event, *mut c_void),
    data: *mut c_void,
}

#[repr(C)]
struct EventsService {
    size: u32,
    reserved: u32,
    subscribe: unsafe extern "C" fn(*mut c_void, &SubscribeOptions, *mut *mut c_void) -> c_int,
}

#[repr(C)]
struct Host {
    size: u32,
    abi_major: u16,
    abi_minor: u16,
    session: *mut c_void,
    query: unsafe extern "C" fn(*const c_char) -> *const c_void,
}

#[repr(C)]
pub struct Descriptor {
    size: u32,
    abi_major: u16,
    abi_minor: u16,
    name: *const u8,
    version: *const u8,
    summary: *const u8,
    options: *const c_void,
    open: extern "C" fn(&Host, *mut *mut c_void) -> c_int,
    close: extern "C" fn(*mut c_void),
    at_exit: extern "C" fn(*mut c_void),
}

// SAFETY: its pointers lead to constants.
unsafe impl Sync for Descriptor {}

static CALLS: AtomicU64 = AtomicU64::new(0);
static BYTES: AtomicU64 = AtomicU64::new(0);

/// May run inside malloc or a signal handler, so it must not allocate, lock or panic.
extern "C" fn on_release(event: &Event, _data: *mut c_void) {
    if event.cause == CAUSE_MUNMAP {
        CALLS.fetch_add(1, Relaxed);
        BYTES.fetch_add(event.length, Relaxed);
    }
}

extern "C" fn open(host: &Host, _state: *mut *mut c_void) -> c_int {
    let options = SubscribeOptions {
        size: size_of::<SubscribeOptions>() as u32,
        events: EVENT_RELEASE,
        flags: 0,
        priority: 0,
        callback: on_release,
        data: null_mut(),
    };
    // SAFETY: every host of ABI 1 has this table. It ends the subscription when it unloads us.
    unsafe {
        let events = (host.query)(b"reltap.events/1\0".as_ptr().cast()).cast::<EventsService>();
        ((*events).subscribe)(host.session, &options, null_mut())
    }
}

extern "C" fn report(_state: *mut c_void) {
    let (calls, bytes) = (CALLS.swap(0, Relaxed), BYTES.swap(0, Relaxed));
    let line = format!("unmaps: {calls} calls, {bytes} bytes\n");
    let _ = std::io::stderr().write_all(line.as_bytes());
}

#[no_mangle]
#[allow(non_upper_case_globals)]
pub static reltap_plugin_entry: Descriptor = Descriptor {
    size: size_of::<Descriptor>() as u32,
    abi_major: 1,
    abi_minor: 0,
    name: b"unmaps\0".as_ptr(),
    version: b"1.0\0".as_ptr(),
    summary: b"counts calls of munmap\0".as_ptr(),
    options: null(),
    open,
    close: report,
    at_exit: report,
};
