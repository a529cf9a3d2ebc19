//! The error hook of the tests' engines, which lets no unexpected `Problem` pass.

use std::io::Write;

use laurels::Problem;

/// Returns a hook that fails the test run on any problem whose message contains none of `allowed`.
///
/// It exits the process, because the engine catches a hook's panic and may call the hook on the
/// saver's thread. Call this on the test's thread, whose name the failure message gives.
pub fn allow_problems(allowed: &[&str]) -> impl Fn(&Problem) + Send + Sync + use<> {
    let allowed = Vec::from_iter(allowed.iter().map(|text| text.to_string()));
    let test_name = std::thread::current().name().unwrap_or("an unnamed thread").to_owned();
    move |problem| {
        let message = problem.to_string();
        if !allowed.iter().any(|text| message.contains(text)) {
            // The harness captures `eprintln!`, and would not get to print it.
            _ = writeln!(std::io::stderr(), "\nunexpected problem in {test_name}: {message}");
            std::process::exit(101);
        }
    }
}

/// Returns `Achievements::builder()` with a hook that allows no problem.
pub fn create_strict_builder() -> laurels::Builder {
    laurels::Achievements::builder().on_error(allow_problems(&[]))
}
