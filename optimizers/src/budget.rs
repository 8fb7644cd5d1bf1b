//! Bounds on work. They count steps and not time, so that a function always comes out the same.

use jit_host_ir::Body;

/// The steps that may yet be taken. One is about what it costs to look at an instruction or an operand.
#[derive(Debug)]
pub(crate) struct Budget {
    left: usize,
}

impl Budget {
    /// For the work of one pass that could grow faster than the body. What it cannot pay for, it leaves undone.
    pub(crate) fn for_pass(body: &Body) -> Self {
        Self { left: 1_000_000 + 32 * body.size() }
    }

    /// For a whole pipeline, in which each pass pays the body's weight.
    pub(crate) fn for_pipeline(weight: &Weight) -> Self {
        Self { left: (2_000_000 + 200 * weight.steps).min(40_000_000) }
    }

    /// Takes the steps, and says whether there were as many. Once there were not, there never are.
    #[inline]
    pub(crate) fn charge(&mut self, steps: usize) -> bool {
        self.left = self.left.saturating_sub(steps);
        !self.is_spent()
    }

    #[inline]
    pub(crate) fn is_spent(&self) -> bool {
        self.left == 0
    }
}

/// The steps of one sweep over a body. Counting them is a sweep too, so the count is kept while the body grows little.
pub(crate) struct Weight {
    steps: usize,
    /// What the body stored when they were counted.
    stored: usize,
}

impl Weight {
    pub(crate) fn of(body: &Body) -> Self {
        Self { steps: body.all_insts().map(|inst| 1 + body.operands(inst).len()).sum(), stored: stored(body) }
    }

    /// The steps now, or more.
    pub(crate) fn update(&mut self, body: &Body) -> usize {
        match stored(body).checked_sub(self.stored) {
            Some(growth) if growth <= self.steps / 2 => self.steps + growth,
            _ => {
                *self = Self::of(body);
                self.steps
            }
        }
    }
}

fn stored(body: &Body) -> usize {
    body.inst_bound() + body.operand_bound()
}
