//! Take a flock(2) lock, then run a program, as a correct PID 1 or by exec.

#![no_main]

flockinit::entry_point!(flockinit::init);
