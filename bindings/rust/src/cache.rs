//! The registration cache.

use crate::session::{check, text, Handle};
use crate::{for_c, sys, Session};
use std::cell::RefCell;
use std::ffi::c_void;
use std::io;
use std::marker::PhantomData;
use std::mem::size_of_val;
use std::ops::{Deref, DerefMut, Range};
use std::os::raw::c_int;
use std::sync::Arc;

/// Whole pages that are registered, or are to be.
#[repr(transparent)]
pub struct Registration(pub(crate) sys::reltap_region);

impl Registration {
    /// The pages. When deregistering, they may be gone.
    pub fn addresses(&self) -> Range<usize> {
        self.0.address as usize..self.0.address as usize + self.0.length as usize
    }

    /// Bits of your own choosing, each a right that the registration grants.
    pub fn access(&self) -> u32 {
        self.0.access
    }

    /// What the registrar has set, such as a buffer's index.
    pub fn key(&self) -> u64 {
        self.0.key
    }

    /// For [`Registrar::register`].
    pub fn set_key(&mut self, key: u64) {
        self.0.key = key;
    }
}

/// Pins memory for a device. It is called inside the cache's own calls, and never inside a release.
/// A panic counts as an error.
pub trait Registrar: Send + Sync + 'static {
    /// After an OS error such as `ENOMEM` or `ENOSPC`, the cache evicts and tries again.
    fn register(&self, registration: &mut Registration) -> io::Result<()>;

    /// The cache logs and counts a failure.
    fn deregister(&self, registration: &Registration) -> io::Result<()>;
}

/// `man reltap_cache_open` explains the fields. A limit of 0 is none.
#[derive(Clone, Copy, Debug, Default)]
#[allow(missing_docs)]
pub struct CacheOptions {
    pub max_regions: u64,
    pub max_bytes: u64,
    pub alignment: u64,
    pub drain_thread: bool,
    pub trust_all: bool,
}

/// The counters of a cache, which `man reltap_cache_open` explains.
pub type CacheStatistics = sys::reltap_cache_statistics;

impl CacheStatistics {
    /// Why the cache keeps nothing, if `caching` is 0.
    pub fn reason(&self) -> String {
        text(&self.reason)
    }
}

thread_local! {
    /// The registrars that this thread is inside, which must not call their caches.
    static INSIDE: RefCell<Vec<*const c_void>> = const { RefCell::new(Vec::new()) };
}

unsafe fn run<R: Registrar>(data: *mut c_void, work: impl FnOnce(&R) -> io::Result<()>) -> c_int {
    let noted = INSIDE.try_with(|inside| inside.borrow_mut().push(data));
    let result = for_c(sys::reltap_set_error, || work(&*data.cast::<R>()));
    if noted.is_ok() {
        INSIDE.with(|inside| inside.borrow_mut().pop());
    }
    result
}

unsafe extern "C" fn register<R: Registrar>(
    region: *mut sys::reltap_region,
    data: *mut c_void,
) -> c_int {
    let mut copy = Registration(region.read()); // safe code can swap what it borrows
    let result = run(data, |registrar: &R| registrar.register(&mut copy));
    ((*region).key, (*region).flags) = (copy.0.key, copy.0.flags);
    result
}

unsafe extern "C" fn deregister<R: Registrar>(
    region: *const sys::reltap_region,
    data: *mut c_void,
) {
    run(data, |registrar: &R| registrar.deregister(&*region.cast()));
}

/// Registers memory once, and forgets it when it is released. A hit takes no lock.
pub struct Cache<'session, R> {
    handle: Handle,    // dropped first
    registrar: Arc<R>, // not a Box, since the library has a pointer to it too
    session: PhantomData<&'session Session>,
}

impl<'session, R: Registrar> Cache<'session, R> {
    /// Too little coverage is no failure: the cache then keeps nothing, and its statistics say why.
    pub fn new(
        session: &'session Session,
        registrar: R,
        options: CacheOptions,
    ) -> io::Result<Self> {
        let registrar = Arc::new(registrar);
        let options = sys::reltap_cache_options {
            flags: (u32::from(options.drain_thread) * sys::RELTAP_CACHE_DRAIN_THREAD)
                | (u32::from(options.trust_all) * sys::RELTAP_CACHE_TRUST_ALL),
            register_region: Some(register::<R>),
            deregister_region: Some(deregister::<R>),
            data: Arc::as_ptr(&registrar) as *mut c_void,
            max_regions: options.max_regions,
            max_bytes: options.max_bytes,
            alignment: options.alignment,
            ..Default::default()
        };
        // SAFETY: the registrar outlives the handle.
        let open = |out| unsafe { sys::reltap_cache_open(session.0 .0, &options, out) };
        Ok(Self {
            handle: Handle::make(open, sys::reltap_cache_close)?,
            registrar,
            session: PhantomData,
        })
    }

    /// The registrar that it was given.
    pub fn registrar(&self) -> &R {
        &self.registrar
    }

    /// Holds a registration that covers `buffer` with at least `access`. The buffer can be neither
    /// freed nor changed meanwhile:
    ///
    /// ```compile_fail,E0505
    /// # fn send(cache: &reltap::Cache<impl reltap::Registrar>) -> std::io::Result<u64> {
    /// let buffer = vec![0u8; 4096];
    /// let region = cache.get(&buffer, 0)?;
    /// drop(buffer);
    /// Ok(region.registration().key())
    /// # }
    /// ```
    pub fn get<'a, T>(&'a self, buffer: &'a [T], access: u32) -> io::Result<Region<'a, &'a [T]>> {
        self.hold(
            buffer.as_ptr() as usize,
            size_of_val(buffer),
            access,
            buffer,
        )
    }

    /// The same for a buffer that is written while it is held.
    pub fn get_mut<'a, T>(
        &'a self,
        buffer: &'a mut [T],
        access: u32,
    ) -> io::Result<Region<'a, &'a mut [T]>> {
        self.hold(
            buffer.as_mut_ptr() as usize,
            size_of_val(buffer),
            access,
            buffer,
        )
    }

    fn hold<B>(
        &self,
        address: usize,
        length: usize,
        access: u32,
        buffer: B,
    ) -> io::Result<Region<'_, B>> {
        let mut region = std::ptr::null();
        // SAFETY: a region stays unchanged until it is put.
        unsafe {
            check(sys::reltap_cache_get(
                self.enter()?,
                address,
                length as u64,
                access,
                &mut region,
            ))?;
        }
        Ok(Region {
            cache: &self.handle,
            region,
            buffer,
        })
    }

    /// Forgets the registrations that overlap those addresses.
    pub fn invalidate(&self, addresses: Range<usize>) -> io::Result<()> {
        let length = addresses.len() as u64;
        // SAFETY: the memory is not touched.
        check(unsafe { sys::reltap_cache_invalidate(self.enter()?, addresses.start, length) })
            .map(drop)
    }

    /// Forgets every registration.
    pub fn flush(&self) -> io::Result<()> {
        // SAFETY: the cache is open.
        check(unsafe { sys::reltap_cache_flush(self.enter()?) }).map(drop)
    }

    /// Deregisters released memory now. Other calls do so too, so this is for an idle cache.
    pub fn drain(&self) -> io::Result<()> {
        // SAFETY: the cache is open.
        check(unsafe { sys::reltap_cache_drain(self.enter()?) }).map(drop)
    }

    /// What it has done.
    pub fn statistics(&self) -> io::Result<CacheStatistics> {
        let mut answer = CacheStatistics::default();
        // SAFETY: the struct has its size.
        check(unsafe { sys::reltap_cache_get_statistics(self.enter()?, &mut answer) })?;
        Ok(answer)
    }

    fn enter(&self) -> io::Result<*mut c_void> {
        let registrar = Arc::as_ptr(&self.registrar).cast();
        if INSIDE.try_with(|inside| inside.borrow().contains(&registrar)) == Ok(true) {
            return Err(io::Error::new(
                io::ErrorKind::Other,
                "a registrar called its own cache",
            ));
        }
        Ok(self.handle.0)
    }
}

/// A hold on the registration that covers a buffer. It borrows the buffer, and dereferences to it.
#[must_use]
pub struct Region<'cache, B> {
    cache: &'cache Handle,
    region: *const sys::reltap_region,
    buffer: B,
}

// SAFETY: any thread may read a region and put it.
unsafe impl<B: Send> Send for Region<'_, B> {}
unsafe impl<B: Sync> Sync for Region<'_, B> {}

impl<B> Region<'_, B> {
    /// It may be wider than the buffer, and grant more than was asked for.
    pub fn registration(&self) -> &Registration {
        // SAFETY: it is held.
        unsafe { &*self.region.cast() }
    }
}

impl<B: Deref> Deref for Region<'_, B> {
    type Target = B::Target;

    fn deref(&self) -> &B::Target {
        &self.buffer
    }
}

impl<B: DerefMut> DerefMut for Region<'_, B> {
    fn deref_mut(&mut self) -> &mut B::Target {
        &mut self.buffer
    }
}

impl<B> Drop for Region<'_, B> {
    fn drop(&mut self) {
        // SAFETY: this ends the one get that made it.
        unsafe { sys::reltap_cache_put(self.cache.0, self.region) };
    }
}
