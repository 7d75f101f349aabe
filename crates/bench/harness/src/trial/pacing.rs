//! How the starts of jobs compare with a rate limit.

use crate::metric::Metric;

/// `starts` are in seconds, in any order.
pub(super) fn figures(mut starts: Vec<f64>, per_second: u32) -> Option<[(Metric, f64); 2]> {
    starts.sort_by(f64::total_cmp);
    let achieved = (starts.len() as f64 - 1.0) / (starts.last()? - starts.first()?);
    let within_a_second =
        |first: usize| starts[first..].partition_point(|&start| start < starts[first] + 1.0);
    let fullest = (0..starts.len()).map(within_a_second).max()? as f64;
    let share = |count| 100.0 * count / f64::from(per_second);
    Some([(Metric::ShareOfLimit, share(achieved)), (Metric::FullestSecond, share(fullest))])
}

#[cfg(test)]
mod tests {
    use super::{Metric, figures};

    #[test]
    fn a_burst_shows_wherever_the_second_begins() {
        let starts = vec![2.5, 0.0, 0.75, 0.875, 1.125, 1.25];
        let expected = [(Metric::ShareOfLimit, 100.0), (Metric::FullestSecond, 200.0)];
        assert_eq!(figures(starts, 2), Some(expected));
    }
}
