//! The part of the C ABI that this crate uses, under the names that the headers give it.
#![allow(missing_docs, non_camel_case_types)]

use std::ffi::c_void;
use std::os::raw::{c_char, c_int};

pub const RELTAP_ABI_MAJOR: u16 = 1;
pub const RELTAP_ABI_MINOR: u16 = 2;
pub const RELTAP_EVENT_RELEASE: u32 = 1;
pub const RELTAP_CAUSE_MUNMAP: u16 = 2;
pub const RELTAP_CAUSE_MREMAP: u16 = 3;
pub const RELTAP_CAUSE_MADVISE: u16 = 4;
pub const RELTAP_CAUSE_BRK: u16 = 5;
pub const RELTAP_CAUSE_GAP: u16 = 13;
pub const RELTAP_FLAG_CONSERVATIVE: u32 = 1;
pub const RELTAP_FLAG_LATE: u32 = 2;
pub const RELTAP_SUBSCRIBE_WATCHED: u32 = 1;
pub const RELTAP_CACHE_DRAIN_THREAD: u32 = 2;
pub const RELTAP_CACHE_TRUST_ALL: u32 = 4;
pub const RELTAP_OPTION_TEXT: u32 = 1;
pub const RELTAP_OPTION_BOOL: u32 = 2;
pub const RELTAP_OPTION_SIZE: u32 = 3;
pub const RELTAP_SERVICE_PLUGIN: &[u8] = b"reltap.plugin/1\0";
pub const RELTAP_SERVICE_LOG: &[u8] = b"reltap.log/1\0";
pub const RELTAP_SERVICE_EVENTS: &[u8] = b"reltap.events/1\0";

/// Declares structs that start with their size, and whose default is zero but for that.
macro_rules! sized {
    ($(struct $name:ident { $($field:ident: $kind:ty,)* })*) => {$(
        #[repr(C)]
        pub struct $name {
            pub size: u32,
            $(pub $field: $kind,)*
        }

        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is a number, a raw pointer or an optional function.
                Self { size: std::mem::size_of::<Self>() as u32, ..unsafe { std::mem::zeroed() } }
            }
        }
    )*};
}

sized! {
    struct reltap_session_options {
        log_level: u32,
        name: *const c_char,
        sources: *const c_char,
        log: *const c_void,
        log_data: *mut c_void,
    }
    struct reltap_event {
        r#type: u32,
        cause: u16,
        source: u16,
        flags: u32,
        address: *mut c_void,
        length: u64,
        caller: *const c_void,
        protection: i32,
        map_flags: i32,
        descriptor: i32,
        reserved: u32,
        offset: u64,
        onward: *const c_void,
        argument: u64,
    }
    struct reltap_subscribe_options {
        events: u32,
        flags: u32,
        priority: i32,
        callback: Option<unsafe extern "C" fn(*const reltap_event, *mut c_void)>,
        data: *mut c_void,
        on_end: Option<unsafe extern "C" fn(*mut c_void)>,
        backlog: *mut c_void,
        sample_bytes: u64,
    }
    struct reltap_coverage {
        sources: u32,
        ways: u32,
        late: u32,
        cacheable: u32,
        reserved: u32,
        reason: [c_char; 256],
        needed: u32,
        padding: u32,
    }
    struct reltap_region {
        access: u32,
        address: *mut c_void,
        length: u64,
        handle: *mut c_void,
        key: u64,
        flags: u64,
    }
    struct reltap_cache_options {
        flags: u32,
        register_region: Option<unsafe extern "C" fn(*mut reltap_region, *mut c_void) -> c_int>,
        deregister_region: Option<unsafe extern "C" fn(*const reltap_region, *mut c_void)>,
        data: *mut c_void,
        max_regions: u64,
        max_bytes: u64,
        alignment: u64,
    }
    struct reltap_cache_statistics {
        caching: u32,
        regions: u64,
        bytes: u64,
        hits: u64,
        misses: u64,
        uncached: u64,
        registrations: u64,
        deregistrations: u64,
        failures: u64,
        merges: u64,
        evictions: u64,
        invalidations: u64,
        overflows: u64,
        reason: [c_char; 256],
        refused: u64,
        failed_deregistrations: u64,
    }
    struct reltap_uring_options {
        entries: u32,
    }
    struct reltap_option {
        r#type: u32,
        name: *const c_char,
        fallback: *const c_char,
        help: *const c_char,
        choices: *const c_char,
    }
    struct reltap_option_value {
        given: u32,
        text: *const c_char,
        number: u64,
    }
    struct reltap_host {
        abi_major: u16,
        abi_minor: u16,
        session: *mut c_void,
        query: Option<unsafe extern "C" fn(*const c_char) -> *const c_void>,
    }
    struct reltap_plugin_descriptor {
        abi_major: u16,
        abi_minor: u16,
        name: *const c_char,
        version: *const c_char,
        summary: *const c_char,
        options: *const reltap_option,
        open: Option<unsafe extern "C" fn(*const reltap_host, *mut *mut c_void) -> c_int>,
        close: Option<unsafe extern "C" fn(*mut c_void)>,
        at_exit: Option<unsafe extern "C" fn(*mut c_void)>,
        last_call: Option<unsafe extern "C" fn(*mut c_void, u32)>,
    }
}

// SAFETY: they are plain data, and following their pointers is unsafe anyway.
unsafe impl Sync for reltap_option {}
unsafe impl Sync for reltap_plugin_descriptor {}

// Service tables, as far as they are used.

#[repr(C)]
pub struct reltap_plugin_service {
    pub size: u32,
    pub reserved: u32,
    pub option: unsafe extern "C" fn(*mut c_void, *const c_char, u32) -> *const reltap_option_value,
    pub set_state: unsafe extern "C" fn(*mut c_void, u32, *const c_char),
    pub set_error: unsafe extern "C" fn(c_int, *const c_char) -> c_int,
}

#[repr(C)]
pub struct reltap_log_service {
    pub size: u32,
    pub reserved: u32,
    pub message: unsafe extern "C" fn(*mut c_void, u32, *const c_char),
    pub error: unsafe extern "C" fn() -> *const c_char,
}

#[repr(C)]
pub struct reltap_events_service {
    pub size: u32,
    pub reserved: u32,
    pub subscribe: Subscribe,
}

pub type Subscribe =
    unsafe extern "C" fn(*mut c_void, *const reltap_subscribe_options, *mut *mut c_void) -> c_int;

type Handle = *mut c_void;

extern "C" {
    pub fn reltap_open(options: *const reltap_session_options, session: *mut Handle) -> c_int;
    pub fn reltap_close(session: Handle) -> c_int;
    pub fn reltap_error() -> *const c_char;
    pub fn reltap_set_error(error: c_int, message: *const c_char) -> c_int;
    pub fn reltap_sync(session: Handle) -> c_int;
    pub fn reltap_load_plugin(session: Handle, spec: *const c_char, plugin: *mut Handle) -> c_int;
    pub fn reltap_unload_plugin(plugin: Handle) -> c_int;

    pub fn reltap_subscribe(
        session: Handle,
        options: *const reltap_subscribe_options,
        subscription: *mut Handle,
    ) -> c_int;
    pub fn reltap_unsubscribe(subscription: Handle) -> c_int;
    pub fn reltap_watch_checked(
        subscription: Handle,
        address: usize,
        length: u64,
        check: *mut Handle,
    ) -> c_int;
    pub fn reltap_unwatch(subscription: Handle, address: usize, length: u64) -> c_int;
    pub fn reltap_get_coverage(subscription: Handle, coverage: *mut reltap_coverage) -> c_int;

    pub fn reltap_backlog_open(backlog: *mut Handle) -> c_int;
    pub fn reltap_backlog_close(backlog: Handle) -> c_int;
    pub fn reltap_backlog_add(backlog: Handle, address: usize, length: u64);
    pub fn reltap_backlog_overlaps(backlog: Handle, address: usize, length: u64) -> c_int;
    pub fn reltap_backlog_drain(
        backlog: Handle,
        act: unsafe extern "C" fn(usize, u64, *mut c_void),
        data: *mut c_void,
    ) -> c_int;
    pub fn reltap_backlog_descriptor(backlog: Handle) -> c_int;

    pub fn reltap_cache_open(
        session: Handle,
        options: *const reltap_cache_options,
        cache: *mut Handle,
    ) -> c_int;
    pub fn reltap_cache_close(cache: Handle) -> c_int;
    pub fn reltap_cache_get(
        cache: Handle,
        address: usize,
        length: u64,
        access: u32,
        region: *mut *const reltap_region,
    ) -> c_int;
    pub fn reltap_cache_put(cache: Handle, region: *const reltap_region) -> c_int;
    pub fn reltap_cache_invalidate(cache: Handle, address: usize, length: u64) -> c_int;
    pub fn reltap_cache_flush(cache: Handle) -> c_int;
    pub fn reltap_cache_drain(cache: Handle) -> c_int;
    pub fn reltap_cache_get_statistics(
        cache: Handle,
        statistics: *mut reltap_cache_statistics,
    ) -> c_int;

    pub fn reltap_uring_open_descriptor(
        ring: c_int,
        options: *const reltap_uring_options,
        uring: *mut Handle,
    ) -> c_int;
    pub fn reltap_uring_close(uring: Handle) -> c_int;
    pub fn reltap_uring_register(region: *mut reltap_region, uring: Handle) -> c_int;
    pub fn reltap_uring_deregister(region: *const reltap_region, uring: Handle);
}
