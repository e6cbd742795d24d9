//! Fill a directory with a root in which some packages and programs run.

#![no_main]

flockinit::entry_point!(flockinit::export);
