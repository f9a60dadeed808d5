//! Tests that need a process to themselves, or the emulated driver even on a machine with a GPU.

use std::ffi::{CStr, CString, c_char, c_int, c_long, c_void};
use std::process::Command;

use super::files::until;

pub const SUCCESS: c_int = 0;
pub const INVALID_VALUE: c_int = 1;
pub const OUT_OF_MEMORY: c_int = 2;
pub const LAUNCH_FAILED: c_int = 719;

/// Runs `body` in a process of its own, on the emulator. `test` is the calling test's full name.
pub fn isolated(test: &str, environment: &[(&str, &str)], body: impl Future<Output = ()>) {
    let mut child = Command::new("emulator/run");
    child.arg(std::env::current_exe().unwrap()).envs(environment.iter().copied());
    run_in(child, test, body);
}

/// The same on this process's driver, which may be a real one.
pub fn alone(test: &str, body: impl Future<Output = ()>) {
    run_in(Command::new(std::env::current_exe().unwrap()), test, body);
}

fn run_in(mut child: Command, test: &str, body: impl Future<Output = ()>) {
    const MARK: &str = "SORTIE_ISOLATED_TEST";
    if std::env::var_os(MARK).is_some() {
        return tokio::runtime::Runtime::new().unwrap().block_on(body);
    }
    let output = child.args(["--exact", test, "--nocapture"]).env(MARK, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && report.contains(" 1 passed"), "{report}");
}

fn symbol(name: &CStr) -> *mut c_void {
    unsafe { libc::dlsym(libc::dlopen(c"libcuda.so".as_ptr(), libc::RTLD_NOW), name.as_ptr()) }
}

/// # Safety
///
/// `F` must be the type of the function in emulator/driver.cpp.
unsafe fn function<F>(name: &CStr) -> F {
    let symbol = symbol(name);
    assert!(!symbol.is_null(), "this is not the emulated driver");
    unsafe { std::mem::transmute_copy(&symbol) }
}

/// Is told the name of a call, and gives its status. It must not call the driver.
type Judge = extern "C" fn(*const c_char) -> c_int;

fn arm(call: &str, nth: usize, status: c_int, judge: Option<Judge>) {
    let inject: extern "C" fn(*const c_char, c_long, c_int, Option<Judge>) =
        unsafe { function(c"emulator_inject") };
    inject(CString::new(call).unwrap().as_ptr(), nth as c_long, status, judge);
}

/// Makes the `nth` call of this driver function from now fail. An `nth` of 0 clears the fault.
pub fn inject(call: &str, nth: usize, status: c_int) {
    arm(call, nth, status, None);
}

/// Puts the `nth` call from now before `judge`. An empty name stands for any function.
pub fn intercept(call: &str, nth: usize, judge: Judge) {
    arm(call, nth, SUCCESS, Some(judge));
}

pub fn fault_is_pending() -> bool {
    unsafe { function::<extern "C" fn() -> bool>(c"emulator_fault_is_pending")() }
}

/// How often this driver function has been called.
pub fn calls(call: &str) -> usize {
    let calls: extern "C" fn(*const c_char) -> usize = unsafe { function(c"emulator_calls") };
    calls(CString::new(call).unwrap().as_ptr())
}

/// Makes the primary context of `device` current on this thread, as another library would.
pub fn use_context_of(device: c_int) {
    let retain: extern "C" fn(&mut usize, c_int) -> c_int =
        unsafe { function(c"cuDevicePrimaryCtxRetain") };
    let set: extern "C" fn(usize) -> c_int = unsafe { function(c"cuCtxSetCurrent") };
    let mut context = 0;
    assert_eq!([retain(&mut context, device), set(context)], [SUCCESS; 2]);
}

/// The address of this thread's context, or 0.
pub fn current_context() -> usize {
    let get: extern "C" fn(&mut usize) -> c_int = unsafe { function(c"cuCtxGetCurrent") };
    let mut context = 0;
    assert_eq!(get(&mut context), SUCCESS);
    context
}

pub fn allocated_bytes() -> usize {
    unsafe { function::<extern "C" fn() -> usize>(c"emulator_allocated_bytes")() }
}

/// What the first device's pool has, in use or not.
pub fn pooled_bytes() -> usize {
    unsafe { function::<extern "C" fn() -> usize>(c"emulator_pooled_bytes")() }
}

/// Another program takes the first device's memory, but for the pool's and `free` bytes.
pub fn crowd(free: usize) {
    unsafe { function::<extern "C" fn(usize)>(c"emulator_crowd")(free) }
}

/// Events. Streams are kept for later queries.
pub fn live_handles() -> c_long {
    unsafe { function::<extern "C" fn() -> c_long>(c"emulator_live_handles")() }
}

pub fn pinned_ranges() -> c_long {
    unsafe { function::<extern "C" fn() -> c_long>(c"emulator_pinned_ranges")() }
}

/// Waits for work that was cancelled on other threads to let go of the device. A real driver does
/// not tell.
pub async fn expect_nothing_allocated() {
    if !symbol(c"emulator_allocated_bytes").is_null() {
        until(|| allocated_bytes() == 0).await;
    }
}
