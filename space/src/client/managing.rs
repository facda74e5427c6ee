//! A space's versions, rights, users, signatures and activity.

use super::{Space, expect_answer, rpc::SpaceAddress};
use crate::{
    Activity, Error, Grant, Right, Signature, User, Version, VersionInfo,
    wire::{Op, SpaceAnswer},
};

impl Space {
    /// A handle that is pinned to one of its versions, and stays there when others are created.
    pub async fn switch(&self, version: Version) -> Result<Self, Error> {
        self.refuse_in_transaction("switch")?;
        Self::open(&self.client, self.name(), Some(version.0)).await
    }

    /// Makes a version that starts as a copy of this one's tuples, and returns a handle on it. With
    /// `None` it is the latest version's next minor.
    ///
    /// If it is the highest, every handle that is not pinned is on the copy from then on. The handle
    /// that this returns is pinned if this one is, or if `version` is given.
    pub async fn create_version(
        &self,
        version: Option<Version>,
        description: &str,
    ) -> Result<Self, Error> {
        self.refuse_in_transaction("create_version")?;
        let answer =
            self.call(Op::CreateVersion(version.map(|it| it.0), description.into())).await?;
        let number = expect_answer!(answer, SpaceAnswer::Version(number) => number)?;
        self.address.learn_latest(number, None);
        if version.is_none() && self.address.version.is_none() {
            return Ok(self.clone());
        }
        let address = SpaceAddress::of_space(self.name(), Some(number)).into();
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
        expect_answer!(answer, SpaceAnswer::Versions(all) => all.into_iter().map(VersionInfo).collect())
    }

    /// The versions that this client's user created.
    pub async fn own_versions(&self) -> Result<Vec<VersionInfo>, Error> {
        let user = self.client.login.as_ref().map(|login| &*login.user);
        Ok(self.versions().await?.into_iter().filter(|info| info.author() == user).collect())
    }

    /// Gives a user that the host knows a right: for this space in all its versions or, if it is
    /// [`Create`](Right::Create) or [`Admin`](Right::Admin), at its host.
    ///
    /// The caller needs [`Manage`](Right::Manage), or `Admin` for those two, even while rights are off.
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
        expect_answer!(answer, SpaceAnswer::Grants(all) => all.into_iter().map(grant).collect())
    }

    /// The users of its host, sorted by name. It is for admins, even while rights are off.
    pub async fn users(&self) -> Result<Vec<User>, Error> {
        let answer = self.call(Op::Users).await?;
        expect_answer!(answer, SpaceAnswer::Users(all) => all.into_iter().map(User).collect())
    }

    /// Removes a user from its host, with its rights and its name on the versions that it created.
    /// Its waits, watches, iterators and transactions end. Whoever registers the name later is a new user.
    ///
    /// It is for admins, even while rights are off. To remove oneself, or an admin that the host's
    /// [builder](crate::HostBuilder::admin) names, is [`Invalid`](crate::ErrorKind::Invalid).
    pub async fn remove_user(&self, name: &str) -> Result<(), Error> {
        self.refuse_in_transaction("remove_user")?;
        self.call(Op::RemoveUser(name.into())).await.map(drop)
    }

    /// Replaces the password of a user at its host. The old one stops working at once, also for the
    /// handles that carry it, and the user's waits, watches, iterators and transactions end.
    ///
    /// It is for admins, even while rights are off, and for that user itself. For an admin that the
    /// host's [builder](crate::HostBuilder::admin) names it is [`Invalid`](crate::ErrorKind::Invalid).
    pub async fn set_password(&self, user: &str, password: &str) -> Result<(), Error> {
        self.refuse_in_transaction("set_password")?;
        self.client.set_password(self.name(), user, password).await
    }

    /// The 1,000 commonest signatures among its tuples, the commonest first.
    pub async fn signatures(&self) -> Result<Vec<Signature>, Error> {
        let answer = self.call(Op::Signatures).await?;
        expect_answer!(answer, SpaceAnswer::Signatures(all) => all.into_iter().map(Signature).collect())
    }

    /// The calls on this version with a [number](Activity::number) above `after`, as far as they are
    /// among the host's last 1,000. It is for displays; to miss nothing, [`watch`](Self::watch).
    pub async fn activity(&self, after: u64) -> Result<Vec<Activity>, Error> {
        let answer = self.call(Op::Activity { after }).await?;
        expect_answer!(answer, SpaceAnswer::Activity(all) => all.into_iter().map(Activity).collect())
    }
}
