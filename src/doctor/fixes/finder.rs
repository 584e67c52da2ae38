//! Finds the fixes for each problem of a subject (the program, framework, Python or machine that
//! `doctor` examines), best first. Fixes that use files already on the machine come before
//! downloads, and those that need root come last.

use super::context::FixContext;
use super::{change, install_framework, install_library, plans, system, trial};
use crate::doctor::diagnosis::{Fix, Problem};
use crate::model::{Cause, Observer};

/// Finds the fixes for one subject.
pub struct FixFinder<'a> {
    context: FixContext<'a>,
    observer: &'a Observer,
    /// The fix that is known to solve each cause. One fix often solves several.
    solved: Vec<(Cause, Fix)>,
    /// Whether a child process can show that a fix works.
    may_try: bool,
}

impl<'a> FixFinder<'a> {
    pub fn new(context: FixContext<'a>, observer: &'a Observer) -> Self {
        Self {
            may_try: context.options.may_load,
            context,
            observer,
            solved: Vec::new(),
        }
    }

    /// For a subject that is only read, on which no fix can be tried.
    pub fn untried(self) -> Self {
        Self {
            may_try: false,
            ..self
        }
    }

    /// Fills in the fixes of all of the subject's problems.
    pub async fn find_fixes(mut self, problems: &mut [Problem]) {
        let causes: Vec<Cause> = problems.iter().map(|problem| problem.cause).collect();
        for problem in problems {
            let mut fixes = Vec::from_iter(self.local_fix(problem, &causes).await);
            let is_solved = fixes.iter().any(|fix| fix.tried);
            if !is_solved {
                fixes.extend(install_library::fix(&self.context, problem));
            }
            fixes.extend(install_framework::fix(&self.context, problem));
            fixes.extend(system::fixes(&self.context, problem, is_solved));

            fixes.sort_by_key(|fix| fix.needs_root);
            if let Some(best) = fixes.first() {
                problem.fix = best.command.clone();
            }
            problem.fixes = fixes;
        }
    }

    /// Returns the first fix that works with the files that are already on the machine. Those that
    /// do not work are added to the problem's `ruled_out`.
    async fn local_fix(&mut self, problem: &mut Problem, causes: &[Cause]) -> Option<Fix> {
        if let Some((_, fix)) = self
            .solved
            .iter()
            .find(|(cause, _)| *cause == problem.cause)
        {
            return Some(fix.clone());
        }

        let may_try = self.may_try;
        for mut plan in plans::for_problem(&self.context, problem) {
            let solved_causes = if may_try {
                trial::try_plan(
                    &self.context,
                    &mut plan,
                    problem.cause,
                    causes,
                    self.observer,
                )
                .await
            } else {
                vec![problem.cause]
            };
            if solved_causes.contains(&problem.cause)
                && let Some(command) = change::to_script(&plan.changes)
            {
                let mut fix = Fix::as_user(plan.description(), command);
                fix.tried = may_try;
                for cause in solved_causes {
                    self.solved.push((cause, fix.clone()));
                }
                return Some(fix);
            }
            problem.ruled_out.push(plan.description());
        }
        None
    }
}
