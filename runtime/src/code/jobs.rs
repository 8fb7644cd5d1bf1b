//! What of a function has been optimized, and what wants it again because its guesses were wrong.
//!
//! Running code comes here from its ticks, so nothing locks or allocates.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

/// Each continuation may be as large as its function. No more are made once they add up to this size.
const MOST_CONTINUED: usize = 200_000;
/// A function is optimized with no more guesses once they have been wrong this often, or once its size that many times
/// over is past the second limit.
const MOST_MISSES: u32 = 8;
const MOST_REPEATED: usize = 6_000;

/// What of a function is to be optimized.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Function,
    /// The rest of a running call, from the loop entry at this position.
    Loop(usize),
}

impl Job {
    fn index(self) -> usize {
        match self {
            Self::Function => 0,
            Self::Loop(site) => site + 1,
        }
    }

    pub(crate) fn loop_entry(self) -> Option<usize> {
        self.index().checked_sub(1)
    }
}

/// Names one attempt at a job. Its code hands this to the runtime when it exits.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub(crate) job: Job,
    attempt: u32,
    /// Without guesses, an exit says nothing about the profile.
    has_guesses: bool,
}

impl Ticket {
    /// That of code whose function has no profile.
    pub(crate) const NONE: Self = Self { job: Job::Function, attempt: 0, has_guesses: false };
    /// The numbers of tickets have this bit, and those of loop entries do not.
    const MARK: u32 = 1 << 7;
    const GUESSES: u32 = 1 << 8;
    const ATTEMPT_SHIFT: u32 = 9;

    pub(crate) fn number(self) -> i32 {
        let guesses = if self.has_guesses { Self::GUESSES } else { 0 };
        (self.attempt << Self::ATTEMPT_SHIFT | guesses | Self::MARK | self.job.index() as u32) as i32
    }

    pub(crate) fn from_number(number: u32) -> Option<Self> {
        let job = (number % Self::MARK).checked_sub(1).map_or(Job::Function, |site| Job::Loop(site as usize));
        let (attempt, has_guesses) = (number >> Self::ATTEMPT_SHIFT, number & Self::GUESSES != 0);
        (number & Self::MARK != 0 && number != u32::MAX).then_some(Self { job, attempt, has_guesses })
    }
}

pub(crate) struct Jobs {
    /// That of the function.
    size: usize,
    /// A bit for each loop entry that has ticked since the last job.
    loops_running: AtomicU64,
    loops_tried: AtomicU64,
    function_tried: AtomicBool,
    /// For each job, how often its code has been given up.
    attempts: Box<[AtomicU32]>,
    misses: AtomicU32,
    /// How many of those were in earlier runs, and so have cost this one no compiling.
    earlier_misses: AtomicU32,
}

impl Jobs {
    pub(super) fn new(size: usize, loop_entries: usize) -> Self {
        let (loops_running, loops_tried, function_tried, misses, earlier_misses) = Default::default();
        let attempts = (0..=loop_entries).map(|_| AtomicU32::new(0)).collect();
        Self { size, loops_running, loops_tried, function_tried, attempts, misses, earlier_misses }
    }

    pub(super) fn note_running_loop(&self, site: usize) {
        if self.loops_running.load(Relaxed) >> site & 1 == 0 {
            self.loops_running.fetch_or(1 << site, Relaxed);
        }
    }

    pub(super) fn forget_running_loops(&self) {
        self.loops_running.store(0, Relaxed);
    }

    /// Opens a job again if its latest code has guessed wrong. That code stays until the job is done.
    pub(super) fn note_exit(&self, ticket: Ticket) {
        if ticket.has_guesses && self.is_latest(ticket) {
            self.attempts[ticket.job.index()].fetch_add(1, Relaxed);
            self.misses.fetch_add(1, Relaxed);
            self.reopen(ticket.job);
        }
    }

    /// The ticket for new code.
    pub(crate) fn ticket(&self, job: Job, has_guesses: bool) -> Ticket {
        let attempt = self.attempts[job.index()].load(Relaxed) & u32::MAX >> Ticket::ATTEMPT_SHIFT;
        Ticket { job, attempt, has_guesses }
    }

    /// How often guesses have been wrong.
    pub(crate) fn misses(&self) -> u32 {
        self.misses.load(Relaxed)
    }

    /// Notes those of earlier runs, and returns the count before.
    pub(super) fn note_misses(&self, misses: u32) -> u32 {
        self.earlier_misses.fetch_max(misses, Relaxed);
        self.misses.fetch_max(misses, Relaxed)
    }

    /// Takes over an attempt that another process made after so many misses. Its job stays open if more have come since.
    pub(crate) fn adopt(&self, ticket: Ticket, misses: u32) {
        let is_spent = self.note_misses(misses) > misses && ticket.has_guesses;
        self.attempts[ticket.job.index()].store(ticket.attempt + u32::from(is_spent), Relaxed);
        if !is_spent {
            self.close(ticket.job);
        }
    }

    pub(crate) fn is_latest(&self, ticket: Ticket) -> bool {
        ticket == self.ticket(ticket.job, ticket.has_guesses)
    }

    /// May new code leave out what has not run?
    pub(crate) fn may_guess(&self) -> bool {
        let misses = self.misses.load(Relaxed);
        let own = misses.saturating_sub(self.earlier_misses.load(Relaxed));
        misses < MOST_MISSES && own as usize * self.size < MOST_REPEATED
    }

    /// What is worth optimizing next: the function, or else the widest of its running loops. Those come first in a
    /// function that `lives_in_loops`.
    pub(super) fn open(&self, lives_in_loops: impl FnOnce() -> bool) -> Option<Job> {
        let tried = self.loops_tried.load(Relaxed);
        let loops = self.loops_running.load(Relaxed) & !tried;
        let is_affordable = tried.count_ones() as usize * self.size < MOST_CONTINUED;
        let widest = (loops != 0 && is_affordable).then(|| Job::Loop(loops.trailing_zeros() as usize));
        let prefers_loop = self.function_tried.load(Relaxed) || widest.is_some() && lives_in_loops();
        if prefers_loop { widest } else { Some(Job::Function) }
    }

    /// Keeps a job from being offered again.
    pub(super) fn close(&self, job: Job) {
        match job {
            Job::Function => self.function_tried.store(true, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_or(1 << site, Relaxed),
        }
    }

    /// Lets a job be offered again.
    pub(crate) fn reopen(&self, job: Job) {
        match job {
            Job::Function => self.function_tried.store(false, Relaxed),
            Job::Loop(site) => _ = self.loops_tried.fetch_and(!(1 << site), Relaxed),
        }
    }

    /// Gives up all code, through no fault of its guesses.
    pub(super) fn start_over(&self) {
        for attempt in &self.attempts {
            attempt.fetch_add(1, Relaxed);
        }
        self.loops_tried.store(0, Relaxed);
        self.reopen(Job::Function);
    }
}
