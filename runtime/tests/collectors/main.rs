//! Moving references, stopping the world and coroutines' stacks, against a collector that checks every root.

mod coroutines;
mod generated;
mod heap;
mod references;
mod shadow_stack;
mod stopping;
