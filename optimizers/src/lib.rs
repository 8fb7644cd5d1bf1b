//! Analyses and passes: IR in, IR out.
