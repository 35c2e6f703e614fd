//! The crate on real pins. reltap's own test suite runs this, and provides the library `ring`.

use reltap::{Backlog, Cache, CacheOptions, Registrar, Registration, Scope, Session, Uring};
use std::io;
use std::os::unix::io::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};

const LENGTH: usize = 1 << 20;

#[link(name = "ring")]
extern "C" {
    fn ring_open(slots: u32) -> i32;
    fn ring_pin(slot: u32, address: usize, length: usize) -> i32;
    fn ring_send(slot: u32, address: *const u8) -> i32;
    fn ring_fresh_pages(address: *const u8, length: usize, byte: i32) -> *mut u8;
    fn ring_shared_pages(length: usize) -> usize;
    fn poll(wanted: *mut [i32; 2], count: usize, timeout: i32) -> i32;
}

/// The one ring, for one test at a time.
fn open_ring(slots: u32) -> (MutexGuard<'static, ()>, BorrowedFd<'static>) {
    static TURN: Mutex<()> = Mutex::new(());
    let turn = TURN.lock().unwrap_or_else(|error| error.into_inner());
    (turn, unsafe { BorrowedFd::borrow_raw(ring_open(slots)) })
}

fn fresh(address: *const u8, byte: u8) -> &'static mut [u8] {
    unsafe {
        std::slice::from_raw_parts_mut(ring_fresh_pages(address, LENGTH, byte.into()), LENGTH)
    }
}

fn sent(key: u64, buffer: &[u8]) -> u8 {
    unsafe { ring_send(key as u32, buffer.as_ptr()) }
        .try_into()
        .unwrap()
}

#[test]
fn a_pin_that_nothing_watches_goes_stale() {
    let _ring = open_ring(1);
    let address = fresh(std::ptr::null(), b'a').as_ptr();
    assert_eq!(unsafe { ring_pin(0, address as usize, LENGTH) }, 0);
    assert_eq!(sent(0, fresh(address, b'b')), b'a');
}

fn sends_fresh_bytes(cache: &Cache<impl Registrar>) -> io::Result<()> {
    let mut address = std::ptr::null();
    for byte in b'a'..b'e' {
        let buffer = fresh(address, byte);
        address = buffer.as_ptr();
        let region = cache.get(buffer, 0)?;
        assert_eq!(sent(region.registration().key(), &region), byte);
        drop(region);
        let mut region = cache.get_mut(buffer, 0)?;
        region[0] = b'z';
        assert_eq!(sent(region.registration().key(), &region), b'z');
    }
    let statistics = cache.statistics()?;
    assert_eq!((statistics.registrations, statistics.hits), (4, 4));
    Ok(())
}

struct Slots(Arc<Mutex<Vec<u32>>>);

impl Registrar for Slots {
    fn register(&self, registration: &mut Registration) -> io::Result<()> {
        const ENOSPC: i32 = 28;
        let slot = self.0.lock().unwrap().pop();
        let slot = slot.ok_or_else(|| io::Error::from_raw_os_error(ENOSPC))?;
        let addresses = registration.addresses();
        assert_eq!(
            unsafe { ring_pin(slot, addresses.start, addresses.len()) },
            0
        );
        registration.set_key(slot.into());
        Ok(())
    }

    fn deregister(&self, registration: &Registration) -> io::Result<()> {
        self.0.lock().unwrap().push(registration.key() as u32);
        Ok(())
    }
}

#[test]
fn a_cache_with_a_rust_registrar_never_does() -> io::Result<()> {
    let _ring = open_ring(2);
    let (session, free) = (Session::new("test")?, Arc::new(Mutex::new(vec![1])));
    let cache = Cache::new(&session, Slots(free.clone()), CacheOptions::default())?;
    sends_fresh_bytes(&cache)?;
    drop(cache.get(fresh(std::ptr::null(), 0), 0)?);
    assert_eq!(cache.statistics()?.evictions, 1);
    drop(cache);
    assert_eq!(
        (Arc::strong_count(&free), free.lock().unwrap().len()),
        (1, 1)
    );
    Ok(())
}

#[test]
fn nor_does_one_with_the_io_uring_registrar() -> io::Result<()> {
    let (_turn, ring) = open_ring(0);
    let session = Session::new("test")?;
    let cache = Cache::new(&session, Uring::new(ring, 8)?, CacheOptions::default())?;
    sends_fresh_bytes(&cache)?;
    for byte in 1..5 {
        let buffer = vec![byte; 40 << 20]; // too large for malloc to keep
        let region = cache.get(&buffer[..4096], 0)?;
        assert_eq!(sent(region.registration().key(), &region), byte);
    }
    Ok(())
}

/// Does what the access bits say.
struct Faulty(Mutex<Option<&'static Cache<'static, Faulty>>>);

impl Registrar for Faulty {
    fn register(&self, registration: &mut Registration) -> io::Result<()> {
        match registration.access() {
            1 => Err(io::Error::new(io::ErrorKind::Other, "no device")),
            2 => panic!("on purpose"),
            4 => self.0.lock().unwrap().unwrap().flush(),
            _ => Ok(()),
        }
    }

    fn deregister(&self, _: &Registration) -> io::Result<()> {
        Err(io::ErrorKind::PermissionDenied.into())
    }
}

#[test]
fn a_registrars_faults_become_errors() -> io::Result<()> {
    let session = Box::leak(Box::new(Session::new("test")?));
    let cache = Cache::new(session, Faulty(Mutex::new(None)), CacheOptions::default())?;
    let cache = &*Box::leak(Box::new(cache));
    *cache.registrar().0.lock().unwrap() = Some(cache);
    let buffer = fresh(std::ptr::null(), 0);
    for (access, words) in [(1, "no device"), (2, "panicked"), (4, "its own cache")] {
        let message = cache.get(buffer, access).err().unwrap().to_string();
        assert!(message.contains(words), "{message}");
    }
    drop(cache.get(buffer, 0)?);
    cache.flush()?;
    assert_eq!(cache.statistics()?.failed_deregistrations, 1);
    Ok(())
}

#[test]
fn a_callback_and_a_backlog_hear_a_release() -> io::Result<()> {
    let (session, heard) = (Session::new("test")?, Arc::new(AtomicUsize::new(0)));
    let counter = heard.clone();
    let count = move |release: &reltap::Release| {
        counter.fetch_add(release.addresses.len(), SeqCst);
    };
    let subscription = unsafe { session.on_release(Scope::Watched, count) }?;
    let backlog = Backlog::new(&session, Scope::Watched)?;
    assert!(backlog.coverage()?.cacheable);
    let address = fresh(std::ptr::null(), 0).as_ptr();
    let addresses = address as usize..address as usize + LENGTH;
    assert!(subscription.watch(addresses.clone())? && backlog.watch(addresses.clone())?);
    let shared = unsafe { ring_shared_pages(LENGTH) };
    assert!(!backlog.watch(shared..shared + LENGTH)?);
    fresh(address, 0);
    drop(subscription);
    assert_eq!((heard.load(SeqCst), Arc::strong_count(&heard)), (LENGTH, 1));

    assert_eq!(
        unsafe { poll(&mut [backlog.descriptor()?.as_raw_fd(), 1], 1, 0) },
        1
    );
    assert!(std::panic::catch_unwind(|| backlog.drain(|_| panic!("on purpose"))).is_err());
    assert!(backlog.overlaps(addresses.clone()));
    let mut drained = Vec::new();
    backlog.drain(|range| drained.push(range));
    assert_eq!(drained, [addresses]);
    Ok(())
}

#[test]
fn a_failure_has_its_kind_and_message() -> io::Result<()> {
    let error = unsafe { Session::new("test")?.load_plugin("no-such-plugin") }.unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
    assert!(error.to_string().contains("no-such-plugin"));
    Ok(())
}
