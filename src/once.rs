//! Work that many cells wait for and that is done once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::OnceCell;

use crate::model::Obstacle;

pub type Once<T> = OnceCell<Result<T, Obstacle>>;

/// A failure is remembered too, so that each cell does not wait for it again.
pub struct OncePerKey<T>(Mutex<HashMap<String, Arc<Once<T>>>>);

impl<T> Default for OncePerKey<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> OncePerKey<T> {
    pub async fn get(
        &self,
        key: String,
        work: impl Future<Output = Result<T, Obstacle>>,
    ) -> Result<T, Obstacle> {
        let slot = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        slot.get_or_init(|| work).await.clone()
    }
}
