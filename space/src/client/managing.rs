//! A space's versions and rights, and what shows how it is used.

use super::{Space, expect_answer};
use crate::{
    Activity, Error, Grant, Right, Signature, Version, VersionInfo,
    wire::{Answer, Op},
};

impl Space {
    /// A handle on another of its versions.
    pub async fn switch(&self, version: Version) -> Result<Self, Error> {
        self.refuse_in_transaction("switch")?;
        Self::open(&self.client, self.name(), Some(version.0)).await
    }

    /// Makes a version that starts as a copy of this one's tuples, and returns a handle on it. With
    /// `None` it is the latest version's next minor.
    ///
    /// If it is the highest, [`open`](crate::Client::open) gives the copy from then on, while the
    /// handles and watches that exist stay where they are and are not told.
    pub async fn create_version(
        &self,
        version: Option<Version>,
        description: &str,
    ) -> Result<Self, Error> {
        self.refuse_in_transaction("create_version")?;
        let answer =
            self.call(Op::CreateVersion(version.map(|it| it.0), description.into())).await?;
        let version = expect_answer!(answer, Answer::Version(number) => Some(number))?;
        let address = super::Address { version, ..(*self.address).clone() }.into();
        Ok(Self { client: self.client.clone(), address, transaction: None })
    }

    /// Replaces this version's description, of at most 1,024 bytes.
    pub async fn describe(&self, description: &str) -> Result<(), Error> {
        self.refuse_in_transaction("describe")?;
        self.call(Op::Describe(description.into())).await.map(drop)
    }

    /// All its versions, from the first to the latest.
    pub async fn versions(&self) -> Result<Vec<VersionInfo>, Error> {
        let answer = self.call(Op::Versions).await?;
        expect_answer!(answer, Answer::Versions(all) => all.into_iter().map(VersionInfo).collect())
    }

    /// The versions that this client's user created.
    pub async fn own_versions(&self) -> Result<Vec<VersionInfo>, Error> {
        let user = self.client.login.as_ref().map(|login| &*login.user);
        Ok(self.versions().await?.into_iter().filter(|info| info.author() == user).collect())
    }

    /// Gives a user that the host knows a right: for this space in all its versions or, if it is
    /// [`Create`](Right::Create) or [`Admin`](Right::Admin), at its host.
    pub async fn grant(&self, user: &str, right: Right) -> Result<(), Error> {
        self.refuse_in_transaction("grant")?;
        self.call(Op::Grant { user: user.into(), right, is_given: true }).await.map(drop)
    }

    /// Undoes a [`grant`](Self::grant), from the user's next call on. To revoke `Admin` from one that
    /// the host's [builder](crate::HostBuilder::admin) names is [`Invalid`](crate::ErrorKind::Invalid).
    pub async fn revoke(&self, user: &str, right: Right) -> Result<(), Error> {
        self.refuse_in_transaction("revoke")?;
        self.call(Op::Grant { user: user.into(), right, is_given: false }).await.map(drop)
    }

    /// Who has which right for this space and, if an admin asks, at its host. It is sorted.
    pub async fn grants(&self) -> Result<Vec<Grant>, Error> {
        let (answer, grant) = (self.call(Op::Grants).await?, |(user, right)| Grant { user, right });
        expect_answer!(answer, Answer::Grants(all) => all.into_iter().map(grant).collect())
    }

    /// The 1,000 commonest signatures among its tuples, the commonest first.
    pub async fn signatures(&self) -> Result<Vec<Signature>, Error> {
        let answer = self.call(Op::Signatures).await?;
        expect_answer!(answer, Answer::Signatures(all) => all.into_iter().map(Signature).collect())
    }

    /// The calls on this version with a [number](Activity::number) above `after`, as far as they are
    /// among the host's last 1,000. It is for displays; to miss nothing, [`watch`](Self::watch).
    pub async fn activity(&self, after: u64) -> Result<Vec<Activity>, Error> {
        let answer = self.call(Op::Activity { after }).await?;
        expect_answer!(answer, Answer::Activity(all) => all.into_iter().filter_map(Activity::new).collect())
    }
}
