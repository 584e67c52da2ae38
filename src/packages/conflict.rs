//! Resolves a set of Python requirements (pins), and if uv cannot, finds out why by resolving
//! smaller sets. That tells a broken project of the user's from a missing build, and from pins that
//! conflict. A conflict between releases that are both insisted on is overridden.

use super::lock::Pin;
use super::uv::{Dependencies, Uv};
use super::wheel_request::{Preference, WheelRequest, WheelTarget};
use crate::model::Error;
use crate::util::requirement::project_name;

/// Returns the wheels for a request.
///
/// The error is `Uninstallable` if the user's own projects cannot be installed even alone. If there
/// is no solution for another reason it is `Unavailable`, and names any pins that exclude each other.
pub async fn resolve(uv: &Uv, request: &WheelRequest, target: &WheelTarget) -> Result<Pin, Error> {
    let explanation = match uv.resolve(request, target, Dependencies::Include).await {
        Err(Error::Unavailable(why)) => why,
        other => return other.map(Pin::from_packages),
    };
    let solver = Solver {
        uv,
        request,
        target,
    };
    solver.check_own_projects().await?;
    if let Some(pin) = solver.with_pins_overridden(&explanation).await? {
        return Ok(pin);
    }
    Err(solver.describe_conflict(explanation).await?)
}

struct Solver<'a> {
    uv: &'a Uv,
    request: &'a WheelRequest,
    target: &'a WheelTarget,
}

impl Solver<'_> {
    /// Returns the request with other requirements.
    fn subset(&self, requirements: &[String]) -> WheelRequest {
        let preference = match &self.request.preference {
            Preference::OldestOf(_) => Preference::Newest,
            other => other.clone(),
        };
        WheelRequest {
            requirements: requirements.to_vec(),
            not_public: None,
            preference,
            ..self.request.clone()
        }
    }

    /// Returns uv's explanation if a request has no solution.
    async fn refusal(
        &self,
        request: &WheelRequest,
        dependencies: Dependencies,
    ) -> Result<Option<String>, Error> {
        match self.uv.resolve(request, self.target, dependencies).await {
            Ok(_) => Ok(None),
            Err(Error::Unavailable(why)) => Ok(Some(why)),
            Err(other) => Err(other),
        }
    }

    async fn refusal_of(&self, requirements: &[String]) -> Result<Option<String>, Error> {
        self.refusal(&self.subset(requirements), Dependencies::Include)
            .await
    }

    /// Fails if the user's own projects cannot be installed by themselves.
    async fn check_own_projects(&self) -> Result<(), Error> {
        let alone = WheelRequest {
            preference: Preference::Newest,
            constraints: Vec::new(),
            ..self.subset(&self.request.own_wheels)
        };
        if alone.requirements.is_empty() && alone.stubs.is_empty() {
            return Ok(());
        }
        // A wheel that is not meant for this Python or this glibc is a build that does not exist.
        if let Some(why) = self.refusal(&alone, Dependencies::Skip).await? {
            return Err(Error::Unavailable(why));
        }
        match self.refusal(&alone, Dependencies::Include).await? {
            Some(why) => Err(Error::Uninstallable(format!(
                "The project's wheel cannot be installed. {why}"
            ))),
            None => Ok(()),
        }
    }

    /// Returns a solution in which the insisted releases ignore each other's pins. There is none if
    /// the user's other requirements rule out one of those releases.
    async fn with_pins_overridden(&self, explanation: &str) -> Result<Option<Pin>, Error> {
        let WheelRequest {
            requirements,
            insisted,
            ..
        } = self.request;
        if insisted.len() < 2 {
            return Ok(None);
        }
        for name in insisted {
            let rivals = Vec::from_iter(insisted.iter().filter(|other| *other != name).cloned());
            let mut alone = self.subset(requirements);
            alone
                .requirements
                .retain(|pin| !rivals.contains(&project_name(pin)));
            alone.excluded.extend(rivals);
            if self.refusal(&alone, Dependencies::Include).await?.is_some() {
                return Ok(None);
            }
        }
        let request = WheelRequest {
            overrides_pins: true,
            ..self.request.clone()
        };
        match self
            .uv
            .resolve(&request, self.target, Dependencies::Include)
            .await
        {
            Ok(packages) => Ok(Some(Pin {
                overridden: Some(explanation.to_owned()),
                ..Pin::from_packages(packages)
            })),
            Err(Error::Unavailable(_)) => Ok(None),
            Err(other) => Err(other),
        }
    }

    /// Returns the error that names the fewest pins without a solution.
    async fn describe_conflict(&self, mut explanation: String) -> Result<Error, Error> {
        let WheelRequest {
            requirements,
            own_wheels,
            stubs,
            ..
        } = self.request;
        // Drop each pin without which there is still no solution. The user's projects stay, since
        // others may need them.
        let mut conflicting = requirements.clone();
        for pin in requirements.iter().filter(|pin| !own_wheels.contains(pin)) {
            let mut others = conflicting.clone();
            others.retain(|other| other != pin);
            if others.is_empty() {
                continue;
            }
            if let Some(why) = self.refusal_of(&others).await? {
                conflicting = others;
                explanation = why;
            }
        }

        // One pin that has no solution by itself is no conflict, but a build that does not exist.
        let (own, mut names): (Vec<String>, Vec<String>) = conflicting
            .into_iter()
            .partition(|pin| own_wheels.contains(pin));
        let from_index = WheelRequest {
            stubs: Vec::new(),
            ..self.subset(&names)
        };
        if names.len() == 1
            && let Some(why) = self.refusal(&from_index, Dependencies::Include).await?
        {
            return Ok(Error::Unavailable(why));
        }

        // An own wheel's requirement holds a path of this machine, so only its name is shown.
        names.extend(own.iter().map(|pin| project_name(pin)));
        names.extend(stubs.iter().map(|stub| stub.name.clone()));
        Ok(Error::Unavailable(format!(
            "These pins exclude each other: {}. {explanation}",
            names.join(", ")
        )))
    }
}
