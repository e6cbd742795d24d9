//! Every `unsafe` block in the program, behind safe functions that hold no policy.

#![allow(unsafe_code)]

pub mod fd;
pub mod process;
pub mod signal;
pub mod signal_state;
pub mod start;

use std::ffi::{CStr, CString, c_int};
use std::iter;
use std::mem::zeroed;
use std::net::IpAddr;
use std::ptr::{null, null_mut};

/// The C library's text for an error number.
pub fn strerror(number: i32) -> String {
    // SAFETY: strerror returns a C string, and we copy it before anything can call strerror again.
    let text = unsafe { CStr::from_ptr(libc::strerror(number)) };
    text.to_str().unwrap_or_default().to_owned()
}

/// The addresses of AF_INET, AF_INET6 or AF_UNSPEC, where std would ask for both families. The error is the C library's.
pub fn addresses_of(name: &str, family: c_int) -> Result<Vec<IpAddr>, String> {
    let name = CString::new(name).map_err(|error| error.to_string())?;
    // SAFETY: zeroes are valid hints. Each entry of the list is read as what its family says, before the list is freed.
    unsafe {
        let (hints, mut list) =
            (libc::addrinfo { ai_family: family, ai_socktype: libc::SOCK_STREAM, ..zeroed() }, null_mut());
        let error = libc::getaddrinfo(name.as_ptr(), null(), &hints, &mut list);
        if error != 0 {
            return Err(CStr::from_ptr(libc::gai_strerror(error)).to_string_lossy().into_owned());
        }
        let entries = iter::successors(list.as_ref(), |entry| entry.ai_next.as_ref());
        let address = |entry: &libc::addrinfo| match entry.ai_family {
            libc::AF_INET => IpAddr::from((*entry.ai_addr.cast::<libc::sockaddr_in>()).sin_addr.s_addr.to_ne_bytes()),
            _ => IpAddr::from((*entry.ai_addr.cast::<libc::sockaddr_in6>()).sin6_addr.s6_addr),
        };
        let addresses = entries.map(address).collect();
        libc::freeaddrinfo(list);
        Ok(addresses)
    }
}
