//! The C library's lookup of a host name. std's asks for both families at once.

use std::ffi::{CStr, CString, c_int};
use std::iter;
use std::mem::zeroed;
use std::net::IpAddr;
use std::ptr::{null, null_mut};

/// The addresses of one family, which is AF_INET, AF_INET6 or AF_UNSPEC. The error is the C library's text.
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
