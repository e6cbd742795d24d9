//! Stress tests, run by scripts/stress. STRESS_SCALE multiplies the work, and STRESS_SEED picks
//! the random choices.

#[path = "../support/mod.rs"]
mod support;

mod contention;
mod faults;
mod floods;
mod lines;
mod start_up;

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |value| value.parse().unwrap_or_else(|_| panic!("{name} must be a whole number")))
}

fn scaled(count: u64) -> u64 {
    count * setting("STRESS_SCALE")
}

fn random(stream: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(setting("STRESS_SEED").wrapping_mul(1000).wrapping_add(stream))
}
