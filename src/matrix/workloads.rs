//! Reads the `setup` and `workloads` of a matrix file. A workload is a test, either built in or a
//! command of the user's. Each entry becomes a rule that says which cells (combinations of the
//! matrix's values) run it.

use std::sync::Arc;
use std::time::Duration;

use super::choices::Flag;
use super::file::{COMMAND_KEYS, SelectorTable, SetupSection, WorkloadItem, WorkloadSection};
use super::quantities::TimeLimit;
use super::scalars::{Argv, ArtifactPattern, DataName, EnvName, Word};
use super::scope::Scope;
use crate::model::{BuiltinWorkload, Cell, Command, Resources, Selector, Workload};
use crate::util::text;
use crate::util::yaml::{Checked, List, Mapping, Position, Unchecked};

/// The name that stands for all built-in workloads.
const EVERY_BUILTIN: &str = "builtin";

/// One workload or set-up step of a matrix, with the cells that it is for.
pub struct WorkloadRule {
    pub workload: Arc<Workload>,
    selector: Selector,
    /// Set if the file names it only through `builtin`, or has no `workloads`. It then runs only in
    /// cells that have the libraries and framework that it needs.
    implied: Option<BuiltinWorkload>,
    /// Where the file names it. `None` if it is `implied`.
    pub position: Option<Position>,
}

impl WorkloadRule {
    pub fn applies_to(&self, cell: &Cell) -> bool {
        let implied = self.implied.as_ref();
        implied.is_none_or(|builtin| builtin.can_run_in(cell)) && self.selector.matches(cell)
    }

    /// Whether it is one of the rules that `builtin` stands for, and its `where` matches the cell.
    pub fn stands_for_builtins_in(&self, cell: &Cell) -> bool {
        self.implied.is_some() && self.selector.matches(cell)
    }
}

/// Reads the items of `setup` and `workloads`.
pub struct WorkloadReader<'a> {
    scope: &'a Scope,
    builtins: Vec<BuiltinWorkload>,
}

impl<'a> WorkloadReader<'a> {
    /// Creates a reader. The frameworks' workloads in `builtins` are replaced by those of the
    /// scope's frameworks, because a matrix may add frameworks.
    pub fn new(scope: &'a Scope, builtins: &[BuiltinWorkload]) -> Self {
        let mut builtins = builtins.to_vec();
        builtins.retain(|builtin| builtin.framework.is_none());
        builtins.extend(
            scope
                .frameworks
                .iter()
                .flat_map(BuiltinWorkload::for_framework),
        );
        Self { scope, builtins }
    }

    /// Returns the workloads of a matrix that has no `workloads`.
    pub fn defaults(&self) -> Vec<WorkloadRule> {
        self.every_builtin(&Selector::default(), Workload::DEFAULT_TIMEOUT)
    }

    /// Reads one item of `setup`.
    pub fn read_setup(&self, item: &Unchecked<SetupSection>) -> Checked<WorkloadRule> {
        if item.node.text().is_some() {
            return Err(item.error("a set-up step has a name; write { name: build, run: … }"));
        }
        let section = item.check()?;
        let command = Command {
            argv: section.run.0,
            gpus: 0,
            expect_output: section.expect_output.map(|text| text.0),
            is_setup: true,
            memory_bytes: section.memory.map(|size| size.0),
            tools: section.tools.0.into_iter().map(|tool| tool.0).collect(),
            resources: read_resources(
                section.data.as_ref(),
                &section.secrets,
                section.network.as_ref(),
                &section.artifacts,
            )?,
        };
        Ok(WorkloadRule {
            workload: self.workload(&section.name, Some(command), section.timeout)?,
            selector: self.read_where(section.r#where)?,
            implied: None,
            position: Some(item.node.position),
        })
    }

    /// Reads one item of `workloads`. It gives several rules if it is `builtin`.
    pub fn read_workload(&self, item: &Unchecked<WorkloadItem>) -> Checked<Vec<WorkloadRule>> {
        let (workload, selector) = match item.check()? {
            WorkloadItem::Name(name) => (self.workload(&name, None, None)?, Selector::default()),
            WorkloadItem::Section(section) => {
                let command = read_command(&section)?;
                let workload = self.workload(&section.name, command, section.timeout)?;
                (workload, self.read_where(section.r#where)?)
            }
        };
        if workload.command.is_none()
            && let Some(misplaced) = COMMAND_KEYS.iter().find_map(|key| item.node.get(key))
        {
            return Err(misplaced.error("this key is for commands; add `run` or remove it"));
        }

        if workload.name == EVERY_BUILTIN {
            return Ok(self.every_builtin(&selector, workload.timeout));
        }
        Ok(vec![WorkloadRule {
            workload,
            selector,
            implied: None,
            position: Some(item.node.position),
        }])
    }

    fn every_builtin(&self, selector: &Selector, timeout: Duration) -> Vec<WorkloadRule> {
        let rules = self.builtins.iter().map(|builtin| WorkloadRule {
            workload: Arc::new(Workload {
                timeout,
                is_implied: true,
                ..Workload::builtin(&builtin.name)
            }),
            selector: selector.clone(),
            implied: Some(builtin.clone()),
            position: None,
        });
        rules.collect()
    }

    /// Builds a workload, which must have either a command or the name of a built-in one.
    fn workload(
        &self,
        label: &Unchecked<Word>,
        command: Option<Command>,
        timeout: Option<TimeLimit>,
    ) -> Checked<Arc<Workload>> {
        let Word(name) = label.check()?;
        let mut builtin_names = vec![EVERY_BUILTIN];
        builtin_names.extend(self.builtins.iter().map(|builtin| builtin.name.as_str()));
        let is_builtin = builtin_names.contains(&name.as_str());

        if command.is_some() && is_builtin {
            return Err(label.error(format!(
                "`{name}` is built in; give your command another name"
            )));
        }
        if command.is_none() && !is_builtin {
            return Err(label.error(format!(
                "`{name}` has no `run` and is not built in; {}",
                text::suggestion(&name, &builtin_names)
            )));
        }
        Ok(Arc::new(Workload {
            command,
            timeout: timeout.map_or(Workload::DEFAULT_TIMEOUT, |limit| limit.0),
            ..Workload::builtin(&name)
        }))
    }

    fn read_where(&self, table: Option<Unchecked<SelectorTable>>) -> Checked<Selector> {
        match table {
            Some(table) => self.scope.read_selector(&table.node),
            None => Ok(Selector::default()),
        }
    }
}

/// Returns a workload's command, or `None` if it has no `run`.
fn read_command(section: &WorkloadSection) -> Checked<Option<Command>> {
    let Some(Argv(argv)) = &section.run else {
        return Ok(None);
    };
    let gpus = match (&section.gpus, &section.gpu) {
        (Some(count), Some(Flag(false))) => {
            count.check()?;
            return Err(count.error("this contradicts `gpu: false`; remove one of the two"));
        }
        (Some(count), _) => count.check()?.0,
        (None, Some(Flag(true))) => 1,
        (None, _) => 0,
    };
    Ok(Some(Command {
        argv: argv.clone(),
        gpus,
        expect_output: section.expect_output.as_ref().map(|text| text.0.clone()),
        is_setup: false,
        memory_bytes: section.memory.as_ref().map(|size| size.0),
        tools: section.tools.0.iter().map(|tool| tool.0.clone()).collect(),
        resources: read_resources(
            section.data.as_ref(),
            &section.secrets,
            section.network.as_ref(),
            &section.artifacts,
        )?,
    }))
}

/// Joins the keys by which a set-up step or a workload asks for more than its cell has.
fn read_resources(
    data: Option<&Mapping<DataName, Word>>,
    secrets: &List<EnvName>,
    network: Option<&Flag>,
    artifacts: &List<ArtifactPattern>,
) -> Checked<Resources> {
    let mut resources = Resources {
        secrets: secrets.0.iter().map(|name| name.0.clone()).collect(),
        network: network.is_some_and(|flag| flag.0),
        artifacts: artifacts.0.iter().map(|glob| glob.0.clone()).collect(),
        ..Resources::default()
    };
    for (name, path) in data.iter().flat_map(|mapping| &mapping.0) {
        resources
            .data
            .insert(name.check()?.0, path.check()?.0.into());
    }
    Ok(resources)
}
