//! The io_uring registrar.

use crate::session::Handle;
use crate::{sys, Registrar, Registration};
use std::io;
use std::os::unix::io::{AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

/// Makes a cache's regions the fixed buffers of an io_uring. A registration's key is its index.
#[derive(Debug)]
pub struct Uring {
    handle: Handle, // dropped first
    _ring: OwnedFd,
    taken: Vec<AtomicBool>, // by key, since the library trusts the key that it is given
}

impl Uring {
    /// Gives the ring, which must have none yet, a table of `entries` buffers.
    pub fn new(ring: BorrowedFd<'_>, entries: u32) -> io::Result<Self> {
        if entries == 0 {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "the table needs an entry",
            ));
        }
        let ring = ring.try_clone_to_owned()?;
        let options = sys::reltap_uring_options {
            entries,
            ..Default::default()
        };
        // SAFETY: our copy of the descriptor outlives the handle.
        let open =
            |out| unsafe { sys::reltap_uring_open_descriptor(ring.as_raw_fd(), &options, out) };
        Ok(Self {
            handle: Handle::make(open, sys::reltap_uring_close)?,
            _ring: ring,
            taken: (0..entries).map(|_| AtomicBool::new(false)).collect(),
        })
    }
}

impl Registrar for Uring {
    fn register(&self, registration: &mut Registration) -> io::Result<()> {
        // SAFETY: only a cache makes a Registration, and the kernel checks the addresses.
        match unsafe { sys::reltap_uring_register(&mut registration.0, self.handle.0) } {
            0 => {
                self.taken[registration.key() as usize].store(true, SeqCst);
                Ok(())
            }
            error => Err(io::Error::from_raw_os_error(-error)),
        }
    }

    fn deregister(&self, registration: &Registration) -> io::Result<()> {
        match self.taken.get(registration.key() as usize) {
            Some(taken) if taken.swap(false, SeqCst) => {}
            _ => {
                return Err(io::Error::new(
                    io::ErrorKind::InvalidInput,
                    "no buffer has that key",
                ))
            }
        }
        // SAFETY: the key is in use. It tells the cache of a failure itself.
        unsafe { sys::reltap_uring_deregister(&registration.0, self.handle.0) };
        Ok(())
    }
}
