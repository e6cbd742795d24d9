//! Every `unsafe` block in the program, behind safe functions that hold no policy.

#![allow(unsafe_code)]

pub mod fd;
pub mod process;
pub mod resolver;
pub mod signal;
pub mod signal_state;
pub mod start;
pub mod time;

use std::ffi::CStr;

/// The C library's text for an error number.
pub fn strerror(number: i32) -> String {
    // SAFETY: strerror returns a C string, and we copy it before anything can call strerror again.
    let text = unsafe { CStr::from_ptr(libc::strerror(number)) };
    text.to_str().unwrap_or_default().to_owned()
}
