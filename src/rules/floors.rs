//! The oldest driver and card that a CUDA and a cuDNN take, by the tables' confirmed rows.

use super::oldest_driver;
use super::tables::{CUDA_ARCH, CUDNN, CudnnSupport, UNCONFIRMED};
use crate::model::Version;

#[derive(Default)]
pub struct Floors {
    pub driver: Option<&'static Version>,
    pub gpu: Option<&'static Version>,
    /// Whether the card is of a generation that this CUDA, and this cuDNN, are listed for.
    pub cuda_knows_gpu: bool,
    pub cudnn_knows_gpu: bool,
}

pub fn floors(cuda: &Version, cudnn: Option<&Version>, gpu: Option<&Version>) -> Floors {
    let is_within = |newest: &Version| gpu.is_none_or(|gpu| gpu.major() <= newest.major());
    let of_cuda = CUDA_ARCH.iter().rfind(|row| {
        cuda.major() >= row.cuda.major()
            && row.source != UNCONFIRMED
            && (row.cuda <= *cuda || cuda.agrees_with(&row.cuda))
    });
    // The table samples releases. A later one brings back no card, and drops none of the newest.
    let is_earlier = |row: &&CudnnSupport| {
        cudnn.is_some_and(|cudnn| row.first <= *cudnn || cudnn.agrees_with(&row.first))
            && row.source != UNCONFIRMED
            && row.lists(&cuda.truncated(1))
    };
    let rows = || CUDNN.iter().filter(is_earlier);
    let knowing = || rows().filter(|row| row.newest_gpu.as_ref().is_some_and(is_within) && row.lists(cuda));
    // With only a major, the oldest release of it will do.
    let is_exact = cudnn.is_some_and(|cudnn| cudnn.precision() > 1);
    let cudnn_gpu = rows().filter(|_| is_exact).filter_map(|row| row.oldest_gpu.as_ref()).max();
    // CUDA's minor releases share a floor, so a release that the table lacks has its major's.
    let cuda_driver =
        oldest_driver(cuda).or_else(|| oldest_driver(&cuda.truncated(1)).filter(|_| cuda.major() >= 11));
    Floors {
        driver: cuda_driver.max(knowing().filter_map(|row| row.oldest_driver.as_ref()).min()),
        gpu: of_cuda.map(|row| &row.oldest_gpu).max(cudnn_gpu),
        cuda_knows_gpu: of_cuda.is_some_and(|row| is_within(&row.newest_gpu)),
        cudnn_knows_gpu: rows().any(|row| row.newest_gpu.as_ref().is_some_and(is_within)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::v;

    #[test]
    fn a_release_between_rows_has_the_floors_of_the_last_before_it() {
        let of = |cuda, cudnn, gpu| floors(&v(cuda), Some(&v(cudnn)), Some(&v(gpu)));
        assert_eq!(of("12.9", "9.10.2", "7.0").gpu, Some(&v("5.0")));
        assert_eq!(of("12.9", "9.20", "7.0").gpu, Some(&v("7.5")));
        assert_eq!(of("13.2", "9.28", "9.0").driver.map(Version::major), Some(580));
        assert_eq!(of("12.8", "9.8", "9.0").driver.map(Version::major), Some(525));
        assert!(!of("11.8", "8.9.7", "12.0").cuda_knows_gpu);
    }
}
