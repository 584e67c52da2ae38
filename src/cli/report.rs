//! `knowngood report`.

use std::path::Path;

use super::arguments::{Report, ReportFormat};
use super::exit::{Exit, Failure};
use super::{live, print_json};
use crate::runs::{Copied, Joined};
use crate::{publish, text};

pub async fn report(arguments: Report) -> Result<Exit, Failure> {
    let joined = Joined::read(&arguments.runs).await?;
    if let Some(folder) = &arguments.out {
        write_site(&joined, folder).await?;
    }
    match arguments.format {
        Some(ReportFormat::Json) => print_json(&joined.results)?,
        None => {}
    }
    Ok(Exit::Success)
}

async fn write_site(joined: &Joined, folder: &Path) -> Result<(), Failure> {
    let copied = Copied::to(folder, joined).await?;
    if let Some(first) = copied.missing.first() {
        let logs = text::count(copied.missing.len(), "log");
        live::say(&text::printable(&format!("warning: {logs} left out, such as this: {first}")));
    }
    publish::write_site(&copied.results, folder, |result| copied.read_log(result)).map_err(|error| {
        Failure::machine(format!("cannot write to {}: {}", folder.display(), text::chain(&error)))
    })?;
    live::say(&format!("The page is {}", folder.join("index.html").display()));
    Ok(())
}
