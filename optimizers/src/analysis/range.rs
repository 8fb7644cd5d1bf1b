//! Sets of integers that are contiguous modulo a power of two, so that one set serves both signednesses.

use jit_host_ir::IntPredicate;

/// The integers from `first` up to `last`, wrapping around past `mask`. It is never empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Range {
    first: u64,
    last: u64,
    mask: u64,
}

impl Range {
    pub(crate) fn new(first: u64, last: u64, mask: u64) -> Self {
        Self { first: first & mask, last: last & mask, mask }
    }

    /// The `x` for which `x predicate bound` holds, if there are any.
    pub(crate) fn satisfying(predicate: IntPredicate, bound: u64, mask: u64) -> Option<Self> {
        use IntPredicate::*;
        let least = if predicate.is_signed() { mask ^ (mask >> 1) } else { 0 };
        let (most, below, above) =
            (least.wrapping_sub(1) & mask, bound.wrapping_sub(1), bound.wrapping_add(1));
        let (first, last) = match predicate {
            Eq => (bound, bound),
            Ne => (above, below),
            Ule | Sle => (least, bound),
            Uge | Sge => (bound, most),
            Ult | Slt => (bound != least).then_some((least, below))?,
            Ugt | Sgt => (bound != most).then_some((above, most))?,
        };
        Some(Self::new(first, last, mask))
    }

    /// The outcome of `x predicate bound`, if it is the same for every `x` of the range.
    pub(crate) fn decides(self, predicate: IntPredicate, bound: u64) -> Option<bool> {
        let always =
            |predicate| Self::satisfying(predicate, bound, self.mask).is_some_and(|all| all.covers(self));
        always(predicate).then_some(true).or_else(|| always(predicate.inverse()).then_some(false))
    }

    /// A range that holds whatever is in both.
    pub(crate) fn meet(self, other: Self) -> Self {
        let (start, end) = (self.distance(other.first), self.distance(other.last));
        match (start <= self.span(), end <= self.span()) {
            (true, false) => Self { first: other.first, ..self },
            (false, true) => Self { last: other.last, ..self },
            _ if other.span() < self.span() => other,
            _ => self,
        }
    }

    /// The only member, if there is but one.
    pub(crate) fn single(self) -> Option<u64> {
        (self.first == self.last).then_some(self.first)
    }

    fn covers(self, other: Self) -> bool {
        self.span() == self.mask
            || self.distance(other.first).checked_add(other.span()).is_some_and(|end| end <= self.span())
    }

    fn distance(self, member: u64) -> u64 {
        member.wrapping_sub(self.first) & self.mask
    }

    fn span(self) -> u64 {
        self.distance(self.last)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MASK: u64 = 7;

    fn ranges() -> impl Iterator<Item = Range> {
        (0..64).map(|both| Range::new(both >> 3, both, MASK))
    }

    fn members(range: Range) -> impl Iterator<Item = u64> {
        (0..=range.span()).map(move |step| (range.first + step) & MASK)
    }

    #[test]
    fn decides_exactly_what_every_member_agrees_on() {
        for (range, bound) in ranges().flat_map(|range| (0..=MASK).map(move |bound| (range, bound))) {
            for &predicate in IntPredicate::ALL {
                let key = |bits: u64| if predicate.is_signed() { bits ^ 4 } else { bits };
                let outcomes: Vec<_> =
                    members(range).map(|x| predicate.holds(key(x).cmp(&key(bound)))).collect();
                let agreed = outcomes.iter().all(|&outcome| outcome == outcomes[0]).then_some(outcomes[0]);
                assert_eq!(range.decides(predicate, bound), agreed, "{range:?} {predicate:?} {bound}");
            }
        }
    }

    #[test]
    fn a_meet_holds_the_intersection() {
        for (one, other) in ranges().flat_map(|one| ranges().map(move |other| (one, other))) {
            let mut common = members(one).filter(|&x| members(other).any(|y| x == y));
            assert!(common.all(|x| members(one.meet(other)).any(|y| x == y)), "{one:?} {other:?}");
        }
    }
}
