//! Writing a plugin. Build it as a `cdylib`, with this crate's default features off.

use crate::{error_of, event, for_c, sys, Release};
use std::ffi::{c_void, CStr, CString};
use std::io;
use std::os::raw::c_int;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::ptr::null_mut;

/// What [`plugin!`](crate::plugin!) makes a plugin of. Each load has a value of its own.
pub trait Plugin: Sized + Send + Sync + 'static {
    /// An error, or a panic, refuses the load and undoes what was set up through `host`.
    fn open(host: &Host) -> io::Result<Self>;

    /// Called once, when the plugin is unloaded or the process calls `exit`.
    fn report(&self) {}
}

/// The program that has loaded the plugin.
#[repr(transparent)]
pub struct Host(sys::reltap_host);

impl Host {
    /// The C struct, for the services that have no method here.
    pub fn as_raw(&self) -> &sys::reltap_host {
        &self.0
    }

    /// An option as it was typed, or its fallback. None if the plugin has not declared it.
    pub fn text(&self, name: &str) -> Option<String> {
        // SAFETY: a value has a text.
        self.option(name).map(|value| {
            unsafe { CStr::from_ptr(value.text) }
                .to_string_lossy()
                .into_owned()
        })
    }

    /// The value of a `size` option, or 1 or 0 for a `bool`.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.option(name).map(|value| value.number)
    }

    /// Calls `callback` for each release in the process, until the plugin is unloaded.
    ///
    /// # Safety
    /// The callback may run inside the allocator, a signal handler or a dying thread. It must not
    /// allocate, lock, panic or use thread-local variables.
    pub unsafe fn on_release(
        &self,
        callback: impl Fn(&Release) + Send + Sync + 'static,
    ) -> io::Result<()> {
        let events: &sys::reltap_events_service = self.service(sys::RELTAP_SERVICE_EVENTS);
        let log: &sys::reltap_log_service = self.service(sys::RELTAP_SERVICE_LOG);
        match event::subscribe(events.subscribe, self.0.session, 0, callback, null_mut()) {
            result if result < 0 => Err(error_of(result, (log.error)())),
            _ => Ok(()),
        }
    }

    fn option(&self, name: &str) -> Option<&sys::reltap_option_value> {
        let name = CString::new(name).ok()?;
        // SAFETY: a value lives as long as the host.
        unsafe {
            let plugin: &sys::reltap_plugin_service = self.service(sys::RELTAP_SERVICE_PLUGIN);
            (plugin.option)(self.0.session, name.as_ptr(), 0).as_ref()
        }
    }

    /// Every host has the services that are asked for here.
    unsafe fn service<T>(&self, name: &[u8]) -> &'static T {
        &*self.0.query.unwrap_unchecked()(name.as_ptr().cast()).cast()
    }
}

unsafe extern "C" fn open<P: Plugin>(
    host: *const sys::reltap_host,
    state: *mut *mut c_void,
) -> c_int {
    let host: &Host = &*host.cast();
    let plugin: &sys::reltap_plugin_service = host.service(sys::RELTAP_SERVICE_PLUGIN);
    for_c(plugin.set_error, || {
        *state = Box::into_raw(Box::new(P::open(host)?)).cast();
        Ok(())
    })
}

// A panic has been printed by the time that it is caught, and must not take the host down.
unsafe extern "C" fn at_exit<P: Plugin>(state: *mut c_void) {
    let _ = catch_unwind(AssertUnwindSafe(|| (*state.cast::<P>()).report()));
}

unsafe extern "C" fn close<P: Plugin>(state: *mut c_void) {
    at_exit::<P>(state);
    let _ = catch_unwind(AssertUnwindSafe(|| drop(Box::from_raw(state.cast::<P>()))));
}

#[doc(hidden)]
pub const fn descriptor<P: Plugin>(
    [name, version, summary]: [&'static str; 3],
    options: &'static [sys::reltap_option],
) -> sys::reltap_plugin_descriptor {
    sys::reltap_plugin_descriptor {
        size: std::mem::size_of::<sys::reltap_plugin_descriptor>() as u32,
        abi_major: sys::RELTAP_ABI_MAJOR,
        abi_minor: sys::RELTAP_ABI_MINOR,
        name: name.as_ptr().cast(),
        version: version.as_ptr().cast(),
        summary: summary.as_ptr().cast(),
        options: options.as_ptr(),
        open: Some(open::<P>),
        close: Some(close::<P>),
        at_exit: Some(at_exit::<P>),
        last_call: None,
    }
}

#[doc(hidden)]
pub const END: sys::reltap_option = sys::reltap_option {
    size: 0,
    r#type: 0,
    name: std::ptr::null(),
    fallback: std::ptr::null(),
    help: std::ptr::null(),
    choices: std::ptr::null(),
};

#[doc(hidden)]
pub const fn option(kind: u32, [name, fallback, help]: [&'static str; 3]) -> sys::reltap_option {
    sys::reltap_option {
        size: std::mem::size_of::<sys::reltap_option>() as u32,
        r#type: kind,
        name: name.as_ptr().cast(),
        fallback: fallback.as_ptr().cast(),
        help: help.as_ptr().cast(),
        ..END
    }
}

/// Declares a [`Plugin`](crate::plugin::Plugin) as the plugin of this library.
///
/// An option is `text`, `bool` or `size`, and has a fallback and a line of help.
///
/// ```
/// struct Quiet;
///
/// impl reltap::plugin::Plugin for Quiet {
///     fn open(_host: &reltap::plugin::Host) -> std::io::Result<Self> {
///         Ok(Self)
///     }
/// }
///
/// reltap::plugin!(Quiet, "quiet", "1.0", "does nothing", from: size = "4k", "where to start");
/// ```
#[macro_export]
macro_rules! plugin {
    (@text) => { $crate::sys::RELTAP_OPTION_TEXT };
    (@bool) => { $crate::sys::RELTAP_OPTION_BOOL };
    (@size) => { $crate::sys::RELTAP_OPTION_SIZE };
    ($plugin:ty, $name:expr, $version:expr, $summary:expr
     $(, $option:ident: $kind:ident = $fallback:expr, $help:expr)* $(,)?) => {
        #[no_mangle]
        #[allow(non_upper_case_globals)]
        static reltap_plugin_entry: $crate::sys::reltap_plugin_descriptor =
            $crate::plugin::descriptor::<$plugin>(
                [concat!($name, "\0"), concat!($version, "\0"), concat!($summary, "\0")],
                &[
                    $($crate::plugin::option($crate::plugin!(@$kind), [
                        concat!(stringify!($option), "\0"),
                        concat!($fallback, "\0"),
                        concat!($help, "\0"),
                    ]),)*
                    $crate::plugin::END,
                ],
            );
    };
}
