//! What saved state makes of a changed handler.

use std::marker::PhantomData;

use serde::de::DeserializeOwned;

use super::*;

/// One release's type for the variable `profile`.
trait Profile: Clone + Default + Serialize + DeserializeOwned + Send + Sync + 'static {
    const DROPPED: &[&str] = &[];
}

/// Emits the profile as it finds it, and stores the given one.
struct Keep<P>(P);

#[derive(Serialize, Deserialize)]
struct Found {
    json: String,
}

impl<P: Profile> Handler for Keep<P> {
    type Key = String;
    type Input = Payment;
    type Output = Found;
    type State = ValueState<P>;
    const DROPPED: &[&str] = P::DROPPED;

    fn state(&self) -> Self::State {
        ValueState::new("profile")
    }

    fn on_row(&self, _: Payment, profile: &mut Self::State, cx: &mut Context<Self>) -> Outcome {
        cx.emit(Found { json: serde_json::to_string(&profile.get())? });
        profile.set(self.0.clone());
        Ok(())
    }
}

macro_rules! profile {
    ($name:ident { $($field:ident: $type:ty),* } $($dropped:literal)*) => {
        #[derive(Clone, Default, Serialize, Deserialize)]
        struct $name { $($field: $type),* }

        impl Profile for $name {
            const DROPPED: &[&str] = &[$($dropped),*];
        }
    };
}

profile!(First { visits: i32, city: String });

async fn after_the_first_release() -> Result<TestRun> {
    let mut test = TestRun::start(by_card(Keep(First { visits: 300, city: "Oslo".into() }))?).await?;
    test.push("source", [pay("a", 0)]).await?;
    test.output_json("out")?;
    Ok(test)
}

async fn release<P: Profile>(test: &mut TestRun) -> Result<()> {
    test.restart_with(by_card(Keep(P::default()))?).await
}

async fn found(test: &mut TestRun) -> Result<String> {
    test.push("source", [pay("a", 0)]).await?;
    Ok(test.output::<Found>("out")?.remove(0).json)
}

#[tokio::test]
async fn fields_may_be_added_reordered_and_widened() -> Result<()> {
    profile!(Second { score: Option<f64>, city: Option<String>, visits: i64 });
    let mut test = after_the_first_release().await?;
    release::<Second>(&mut test).await?;
    assert_eq!(found(&mut test).await?, r#"{"score":null,"city":"Oslo","visits":300}"#);
    Ok(())
}

#[tokio::test]
async fn a_change_that_would_drop_or_misread_state_is_refused_and_harms_nothing() -> Result<()> {
    profile!(Removed { visits: i32 });
    profile!(Required { visits: i32, city: String, score: f64 });
    profile!(Narrowed { visits: u8, city: String });
    profile!(Retyped { visits: Timestamp, city: String });
    let mut test = after_the_first_release().await?;
    let removed = release::<Removed>(&mut test).await.unwrap_err();
    assert_mentions(removed, &["field `profile.city` is gone", r#"DROPPED: &[&str] = &["profile.city"]"#]);
    assert_mentions(release::<Required>(&mut test).await.unwrap_err(), &["missing field `score`", "serde(default)"]);
    assert_mentions(release::<Narrowed>(&mut test).await.unwrap_err(), &["`profile` has changed", "300"]);
    assert_mentions(release::<Retyped>(&mut test).await.unwrap_err(), &["`profile.visits` was saved as an integer"]);
    let other = test.restart_with(by_card(Totals)?).await.unwrap_err();
    assert_mentions(other, &["variable `profile` is gone", r#"&["profile"]"#]);
    let rekeyed =
        pipeline_of(PAYMENTS, |rows| rows.group_by(["upper(card)"]).transform_with_state(Keep(First::default())));
    assert_mentions(test.restart_with(rekeyed?).await.unwrap_err(), &["handler-1", "upper(card)"]);

    release::<First>(&mut test).await?;
    assert_eq!(found(&mut test).await?, r#"{"visits":300,"city":"Oslo"}"#);
    Ok(())
}

#[tokio::test]
async fn a_dropped_field_leaves_the_checkpoint_even_if_its_key_has_no_rows() -> Result<()> {
    profile!(Dropping { visits: i32 } "profile.city");
    profile!(Without { visits: i32 });
    let mut test = after_the_first_release().await?;
    release::<Dropping>(&mut test).await?;
    release::<Without>(&mut test).await?;
    assert_eq!(found(&mut test).await?, r#"{"visits":300}"#);
    Ok(())
}

#[tokio::test]
async fn a_field_is_renamed_with_an_alias() -> Result<()> {
    #[derive(Clone, Default, Serialize, Deserialize)]
    struct Renamed {
        visits: i32,
        #[serde(alias = "city")]
        town: String,
    }

    impl Profile for Renamed {
        const DROPPED: &[&str] = &["profile.city"];
    }

    let mut test = after_the_first_release().await?;
    release::<Renamed>(&mut test).await?;
    assert_eq!(found(&mut test).await?, r#"{"visits":300,"town":"Oslo"}"#);
    Ok(())
}

/// Declares any variables, and leaves them alone.
struct Declare<S, const DROPS_PROFILE: bool>(fn() -> S, PhantomData<fn(S)>);

impl<S: swiftwater::Variables, const DROPS_PROFILE: bool> Handler for Declare<S, DROPS_PROFILE> {
    type Key = String;
    type Input = Payment;
    type Output = Found;
    type State = S;
    const DROPPED: &[&str] = if DROPS_PROFILE { &["profile"] } else { &[] };

    fn state(&self) -> S {
        self.0()
    }

    fn on_row(&self, _: Payment, _: &mut S, _: &mut Context<Self>) -> Outcome {
        Ok(())
    }
}

fn declaring<S: swiftwater::Variables, const DROPS_PROFILE: bool>(state: fn() -> S) -> Result<Pipeline> {
    by_card(Declare::<S, DROPS_PROFILE>(state, PhantomData))
}

#[tokio::test]
async fn a_variable_may_be_added_but_not_change_its_kind() -> Result<()> {
    let mut test = after_the_first_release().await?;
    let as_list = test.restart_with(declaring::<_, false>(|| ListState::<First>::new("profile"))?).await;
    assert_mentions(as_list.unwrap_err(), &["saved as a value, and is now a list", "DROPPED"]);
    let more = || (ListState::<i64>::new("amounts"), ValueState::<First>::new("profile"));
    test.restart_with(declaring::<_, false>(more)?).await?;
    test.push("source", [pay("a", 0)]).await?;
    release::<First>(&mut test).await?;
    assert_mentions(found(&mut test).await?, &["Oslo"]);
    Ok(())
}

#[tokio::test]
async fn a_dropped_variable_does_not_come_back() -> Result<()> {
    let mut test = after_the_first_release().await?;
    test.restart_with(declaring::<_, true>(|| ())?).await?;
    release::<First>(&mut test).await?;
    assert_eq!(found(&mut test).await?, "null");
    Ok(())
}

#[tokio::test]
async fn a_new_ttl_applies_to_what_is_already_saved() -> Result<()> {
    let mut test = after_the_first_release().await?;
    test.advance(seconds(100)).await?;
    test.restart_with(declaring::<_, false>(|| ValueState::<First>::new("profile").ttl(seconds(50)))?).await?;
    release::<First>(&mut test).await?;
    assert_eq!(found(&mut test).await?, "null");
    Ok(())
}
