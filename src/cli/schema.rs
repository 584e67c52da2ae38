//! `knowngood schema`.

use super::arguments::SchemaOf;
use super::exit::{Exit, Failure};
use crate::matrix;
use crate::model::Results;

pub fn schema(file: SchemaOf) -> Result<Exit, Failure> {
    match file {
        SchemaOf::Results => super::print_json(&Results::schema())?,
        SchemaOf::Matrix => super::print_json(&matrix::schema())?,
    }
    Ok(Exit::Success)
}
