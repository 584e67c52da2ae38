//! `knowngood report`: writes stored results as a site, Markdown, CSV, JUnit or JSON.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};

use crate::cli::exit::{Exit, Failure};
use crate::cli::output::{self, print, print_json};
use crate::model::Results;
use crate::report::formats::{self, LayoutOptions, TableState};
use crate::report::publish_joined;
use crate::results::sources::Joined;
use crate::util::text;

#[derive(Args)]
pub struct Report {
    /// An output folder, its results.json, the address of a published site, or - for standard input
    #[arg(value_name = "RUN", required = true)]
    runs: Vec<OsString>,
    /// The folder for the site, with results.json and the logs
    #[arg(long, value_name = "DIR", required_unless_present_any = ["format", "update", "rows", "columns", "link"])]
    out: Option<PathBuf>,
    /// With --out: drop the results and history in that folder which these runs lack
    #[arg(long, requires = "out")]
    replace: bool,
    /// With --out: open the site with what to install, and add a page for each package of the catalog
    #[arg(long, requires = "out")]
    catalog: bool,
    /// Print this
    #[arg(long, value_enum)]
    format: Option<ReportFormat>,
    /// The axes and vars down a Markdown table, with commas between; those on neither side are folded
    #[arg(long, value_name = "AXES", value_delimiter = ',')]
    rows: Vec<String>,
    /// The axes and vars across a Markdown table
    #[arg(long, value_name = "AXES", value_delimiter = ',')]
    columns: Vec<String>,
    /// The address of the published site, to which the Markdown links [default: a RUN that is one]
    #[arg(long, value_name = "URL")]
    link: Option<String>,
    /// Put the Markdown between <!-- knowngood:start --> and <!-- knowngood:end --> in this file
    #[arg(long, value_name = "FILE")]
    update: Option<PathBuf>,
    /// With --update: write nothing, and exit with 1 if the file would change
    #[arg(long, requires = "update", conflicts_with = "out")]
    check: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum ReportFormat {
    /// A table for a README
    #[value(alias = "md")]
    Markdown,
    /// One row for each cell
    Csv,
    /// One test case for each cell
    Junit,
    /// The joined results.json
    Json,
}

impl Report {
    /// Returns the format to print. The flags that are about a table imply Markdown.
    fn format(&self) -> Result<Option<ReportFormat>, Failure> {
        if self.update.is_none()
            && self.link.is_none()
            && self.rows.is_empty()
            && self.columns.is_empty()
        {
            return Ok(self.format);
        }
        match self.format {
            None | Some(ReportFormat::Markdown) => Ok(Some(ReportFormat::Markdown)),
            Some(_) => Err(Failure::input(
                "--update, --link, --rows and --columns are for --format markdown".into(),
            )),
        }
    }

    /// Returns the address to link to. One with a login or a query may be secret.
    fn site(&self) -> Result<Option<&str>, Failure> {
        let is_public = |address: &&str| !text::has_login(address) && !address.contains(['?', '#']);
        match (&self.link, &self.runs[..]) {
            (Some(link), _) if is_public(&link.as_str()) => Ok(Some(link)),
            (Some(_), _) => Err(Failure::input("--link is published, so it takes an address without a login, a query or a fragment".into())),
            (None, [run]) => {
                let address = run.to_str().filter(|it| it.starts_with("https://") || it.starts_with("http://"));
                Ok(address.filter(is_public).map(|it| it.trim_end_matches("results.json")))
            }
            (None, _) => Ok(None),
        }
    }
}

pub async fn report(arguments: Report) -> Result<Exit, Failure> {
    let format = arguments.format()?;
    let mut joined = Joined::read(&arguments.runs).await?;
    if let Some(out) = &arguments.out {
        joined.results.bookkeeping.catalog |= arguments.catalog;
        let missing_logs = publish_joined(&mut joined, out, arguments.replace).await?;
        output::warn_of_logs(&missing_logs);
        output::say(&format!("The page is {}", out.join("index.html").display()));
    }

    let results = &joined.results;
    let remarks = results.bookkeeping.remarks.iter();
    output::warn(remarks.map(|remark| &remark.summary));
    match format {
        Some(ReportFormat::Markdown) => return markdown(results, &arguments),
        Some(ReportFormat::Csv) => {
            let table = formats::csv(results);
            print(table.map_err(|error| Failure::machine(error.to_string()))?)?;
        }
        Some(ReportFormat::Junit) => {
            let (xml, missing_logs) = formats::junit(&joined).await?;
            output::warn_of_logs(&missing_logs);
            print(xml)?;
        }
        Some(ReportFormat::Json) => print_json(results)?,
        None => {}
    }
    Ok(Exit::Success)
}

/// Prints the Markdown table, or puts it in the file of `--update`.
fn markdown(results: &Results, arguments: &Report) -> Result<Exit, Failure> {
    let options = LayoutOptions {
        rows: &arguments.rows,
        columns: &arguments.columns,
    };
    let table = formats::markdown(results, &options, arguments.site()?)?;
    let Some(file) = &arguments.update else {
        print(table)?;
        return Ok(Exit::Success);
    };

    let (exit, state) = match formats::update_table(file, &table, arguments.check)? {
        TableState::UpToDate => (Exit::Success, "is up to date"),
        TableState::Updated => (Exit::Success, "was updated"),
        TableState::Stale => (Exit::Unexpected, "is stale; run this again without --check"),
    };
    output::say(&format!("The table in {} {state}.", file.display()));
    Ok(exit)
}
