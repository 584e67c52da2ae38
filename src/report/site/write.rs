//! Writes the static site of a run's results: the index pages, a page for each result, the badges
//! and the files that they share.

use std::path::Path;
use std::{fs, io};

use rayon::prelude::*;

use super::assets::{ANSWERS_FILE, CELL_SCRIPTS, STYLE};
use super::data::{SiteCell, SiteData};
use super::foreign::{check_catalog_files, check_folder};
use super::language::Language;
use super::{answers, cell, index, page_list};
use crate::lookup::Survey;
use crate::model::{CellResult, Results};
use crate::report::formats::badges::write_badges;
use crate::util::files;

/// Writes the pages and badges into `folder`. Writing `results.json` and the logs is the caller's
/// job.
pub fn write_site(
    results: &Results,
    folder: &Path,
    read_log: impl Fn(&CellResult) -> Option<String> + Sync,
) -> io::Result<()> {
    tracing::debug!(
        "writing the site for {} results to {}",
        results.cells.len(),
        folder.display()
    );
    let cells = results.cells.iter().map(|result| &result.axes);
    check_folder(folder, cells).map_err(io::Error::other)?;
    fs::create_dir_all(folder.join("cells"))?;
    files::overwrite(&folder.join("cells/knowngood.css"), STYLE)?;
    files::overwrite(&folder.join("cells/knowngood.js"), &CELL_SCRIPTS.concat())?;
    write_badges(results, folder)?;

    let site = SiteData::new(results);
    let survey = results
        .bookkeeping
        .catalog
        .then(|| Survey::new(&results.cells));
    let survey = survey.transpose().map_err(io::Error::other)?;
    let prepared = survey.as_ref().map(|survey| &survey.answers);
    let write_answers = || {
        files::overwrite(
            &folder.join(ANSWERS_FILE),
            &answers::script(&site, prepared),
        )
    };
    let (pages, (answers, cell_pages)) = rayon::join(
        || index::render(&site, survey.as_ref()),
        || rayon::join(write_answers, || write_cell_pages(&site, folder, &read_log)),
    );
    cell_pages.and(answers)?;
    let pages = pages.map_err(io::Error::other)?;
    let catalog_names = Vec::from_iter(pages.of_catalog.iter().map(|(name, _)| name.clone()));
    check_catalog_files(folder, &catalog_names).map_err(io::Error::other)?;

    // The indexes come last, so that none links to a page that is not there yet.
    for (name, page) in pages.of_catalog.into_iter().chain(pages.indexes) {
        let path = folder.join(name);
        fs::create_dir_all(files::folder_of(&path))?;
        files::replace(&path, page)?;
    }
    let written = site.cells.iter().map(SiteCell::page).chain(catalog_names);
    page_list::update(&written.collect(), folder)
}

fn write_cell_pages(
    site: &SiteData,
    folder: &Path,
    read_log: &(impl Fn(&CellResult) -> Option<String> + Sync),
) -> io::Result<()> {
    let templates = Language::Both.templates().map_err(io::Error::other)?;
    site.cells.par_iter().try_for_each(|cell| {
        let page = cell::render(site, cell, read_log(cell.result), &templates);
        files::overwrite(&folder.join(cell.page()), &page.map_err(io::Error::other)?)
    })
}
