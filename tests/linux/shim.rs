//! A library for `LD_PRELOAD` that makes system calls fail, as some file systems and sandboxes do.
//!
//! The file named by `SHIM_FAULTS` has a line `{call} {errno}` for each call that must fail. It is
//! read at every call, so a test can add and remove faults while it runs.

use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::path::Path;

const RTLD_NEXT: *mut c_void = -1_isize as *mut c_void;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, symbol: *const c_char) -> *mut c_void;
    fn __errno_location() -> *mut c_int;
}

/// Returns the error number that `call` must fail with, if any.
fn find_fault(call: &str) -> Option<c_int> {
    let faults = std::fs::read_to_string(std::env::var_os("SHIM_FAULTS")?).ok()?;
    faults.lines().find_map(|line| line.strip_prefix(call)?.strip_prefix(' ')?.parse().ok())
}

/// Sets `errno`, and returns the result of a failed system call.
fn set_errno(errno: c_int) -> c_int {
    // SAFETY: glibc returns a valid pointer to this thread's `errno`.
    unsafe { *__errno_location() = errno };
    -1
}

fn get_fsync_fault_name(descriptor: c_int) -> &'static str {
    let is_directory = Path::new(&format!("/proc/self/fd/{descriptor}")).is_dir();
    if is_directory { "fsync-directory" } else { "fsync-file" }
}

/// Defines each function to return `$fail(errno)` if `$fault` is listed, or else to call glibc's.
macro_rules! interpose {
    ($(fn $name:ident($($argument:ident: $type:ty),*) => $fault:expr, $fail:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            if let Some(errno) = find_fault($fault) {
                return $fail(errno);
            }
            let symbol = CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            // SAFETY: glibc has this function with this signature, and gets the caller's arguments.
            unsafe {
                let address = dlsym(RTLD_NEXT, symbol.unwrap().as_ptr());
                std::mem::transmute::<*mut c_void, Function>(address)($($argument),*)
            }
        }
    )*};
}

type Pointer = *mut c_void;

interpose! {
    fn flock(descriptor: c_int, operation: c_int) => "flock", set_errno;
    fn fchmod(descriptor: c_int, mode: c_uint) => "fchmod", set_errno;
    fn fchown(descriptor: c_int, owner: c_uint, group: c_uint) => "fchown", set_errno;
    fn fsync(descriptor: c_int) => get_fsync_fault_name(descriptor), set_errno;
    fn ftruncate64(descriptor: c_int, length: i64) => "ftruncate", set_errno;
    fn rename(from: Pointer, to: Pointer) => "rename", set_errno;
    fn renameat(old: c_int, from: Pointer, new: c_int, to: Pointer) => "rename", set_errno;
    fn pthread_create(thread: Pointer, attributes: Pointer, start: Pointer, argument: Pointer)
        => "pthread_create", std::convert::identity;
}
