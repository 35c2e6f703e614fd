//! Sessions, subscriptions and loaded plugins.

use crate::{event, sys, Release, Scope};
use std::ffi::{c_void, CStr, CString};
use std::io;
use std::marker::PhantomData;
use std::ops::Range;
use std::os::raw::{c_char, c_int};
use std::ptr::null_mut;

pub(crate) fn check(result: c_int) -> io::Result<c_int> {
    if result < 0 {
        // SAFETY: the library keeps a message for each thread.
        return Err(unsafe { crate::error_of(result, sys::reltap_error()) });
    }
    Ok(result)
}

pub(crate) fn text(field: &[c_char; 256]) -> String {
    // SAFETY: the library ends each text field with a NUL.
    unsafe { CStr::from_ptr(field.as_ptr()) }
        .to_string_lossy()
        .into_owned()
}

/// A handle of the library's, and the call that ends it.
#[derive(Debug)]
pub(crate) struct Handle(pub *mut c_void, unsafe extern "C" fn(*mut c_void) -> c_int);

// SAFETY: any thread may make any call, and `drop` runs only when no other does.
unsafe impl Send for Handle {}
unsafe impl Sync for Handle {}

impl Handle {
    pub fn make(
        open: impl FnOnce(*mut *mut c_void) -> c_int,
        end: unsafe extern "C" fn(*mut c_void) -> c_int,
    ) -> io::Result<Self> {
        let mut handle = null_mut();
        check(open(&mut handle))?;
        Ok(Self(handle, end))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: it is ours. Ending fails only inside an event's callback, and the library would
        // then go on using what is dropped next.
        if unsafe { self.1(self.0) } < 0 {
            std::process::abort();
        }
    }
}

/// What caches, backlogs, subscriptions and plugins borrow. Opening one patches nothing.
#[derive(Debug)]
pub struct Session(pub(crate) Handle);

impl Session {
    /// Opens a session, under a name that `patch-audit` shows.
    pub fn new(name: &str) -> io::Result<Self> {
        Self::with_sources(name, "auto")
    }

    /// The same with other sources than "auto": "all", "none", or a list such as "reloc,kernel".
    pub fn with_sources(name: &str, sources: &str) -> io::Result<Self> {
        let (name, sources) = (CString::new(name)?, CString::new(sources)?);
        let options = sys::reltap_session_options {
            name: name.as_ptr(),
            sources: sources.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the strings are copied.
        Handle::make(
            |out| unsafe { sys::reltap_open(&options, out) },
            sys::reltap_close,
        )
        .map(Self)
    }

    /// Calls `callback` for each release, before its pages go.
    ///
    /// # Safety
    /// The callback may run inside the allocator, a signal handler or a dying thread. It must not
    /// allocate, lock, panic, use thread-local variables or call this crate. A `Backlog` has no
    /// such rules.
    pub unsafe fn on_release(
        &self,
        scope: Scope,
        callback: impl Fn(&Release) + Send + Sync + 'static,
    ) -> io::Result<Subscription<'_>> {
        Subscription::make(|out| {
            event::subscribe(
                sys::reltap_subscribe,
                self.0 .0,
                scope.flags(),
                callback,
                out,
            )
        })
    }

    /// Loads "NAME[:key=value,...]", as `patch-audit run --plugin` does.
    ///
    /// # Safety
    /// This runs the plugin's code, as loading any library does.
    pub unsafe fn load_plugin(&self, spec: &str) -> io::Result<LoadedPlugin<'_>> {
        let spec = CString::new(spec)?;
        let load = |out| sys::reltap_load_plugin(self.0 .0, spec.as_ptr(), out);
        Ok(LoadedPlugin {
            _handle: Handle::make(load, sys::reltap_unload_plugin)?,
            _session: PhantomData,
        })
    }

    /// Waits for the releases that the coverage says are heard `late`.
    pub fn sync(&self) -> io::Result<()> {
        // SAFETY: the session is open.
        check(unsafe { sys::reltap_sync(self.0 .0) }).map(drop)
    }
}

/// A plugin, which is unloaded when this is dropped.
#[derive(Debug)]
#[must_use]
pub struct LoadedPlugin<'session> {
    _handle: Handle,
    _session: PhantomData<&'session Session>,
}

/// Which releases are heard. `man reltap_get_coverage` explains the fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Coverage {
    pub cacheable: bool,
    pub reason: String,
    pub sources: u32,
    pub ways: u32,
    pub late: u32,
    pub needed: u32,
}

/// Hears releases until it is dropped.
#[derive(Debug)]
#[must_use]
pub struct Subscription<'session>(Handle, PhantomData<&'session Session>);

impl Subscription<'_> {
    pub(crate) fn make(open: impl FnOnce(*mut *mut c_void) -> c_int) -> io::Result<Self> {
        Ok(Self(
            Handle::make(open, sys::reltap_unsubscribe)?,
            PhantomData,
        ))
    }

    /// Asks to hear when any of those pages go. False means that they are not watched and must not
    /// be cached: they are being released, or are a file's or shared memory, which another process
    /// can cut unheard.
    pub fn watch(&self, addresses: Range<usize>) -> io::Result<bool> {
        const EAGAIN: c_int = 11;
        const ENODEV: c_int = 19;
        const ENOTSUP: c_int = 95;
        let (start, length) = (addresses.start, addresses.len() as u64);
        // SAFETY: the memory is not touched.
        match -unsafe { sys::reltap_watch_checked(self.0 .0, start, length, null_mut()) } {
            EAGAIN | ENODEV | ENOTSUP => Ok(false),
            error => check(-error).map(|_| true),
        }
    }

    /// Ends one watch of the same pages. A release does not end it.
    pub fn unwatch(&self, addresses: Range<usize>) -> io::Result<()> {
        // SAFETY: the memory is not touched.
        check(unsafe { sys::reltap_unwatch(self.0 .0, addresses.start, addresses.len() as u64) })
            .map(drop)
    }

    /// Tests which releases are heard.
    pub fn coverage(&self) -> io::Result<Coverage> {
        let mut answer = sys::reltap_coverage::default();
        // SAFETY: the struct has its size.
        check(unsafe { sys::reltap_get_coverage(self.0 .0, &mut answer) })?;
        Ok(Coverage {
            cacheable: answer.cacheable != 0,
            reason: text(&answer.reason),
            sources: answer.sources,
            ways: answer.ways,
            late: answer.late,
            needed: answer.needed,
        })
    }
}
