//! The places where a reference device can depart from its usual behaviour.

/// One departure. [`crate::faults`] describes each and says whether it is legal, unless it is a
/// [mistake in the settings](crate::observe::Misconfiguration).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FaultFlag {
    // Any port.
    IgnoresPfc,
    QuantaLoseTopBit,
    IgnoresResume,
    TimersAdd,
    IgnoresRefresh,
    PausesAllPriorities,
    OneTimer,
    IgnoresEnableVector,
    ObeysLossyPfc,
    ObeysLinkPause,
    SendsLinkPause,
    ChecksPfcSource,
    CorruptsWhilePaused,
    MissesPfcCount,
    PausesWhenIdle,
    WrongPriority,
    SharedQueue,
    IgnoresWeights,
    IdleSharesWasted,
    NoStrictClass,
    AdvertisesWrongPfc,
    TwoLldpAgents,
    WillingInverted,
    PfcNeedsLldp,
    ReportsPfcOff,
    WrongTrust,
    // The NIC.
    DscpLosesLowBit,
    ClassLeaksIntoEcn,
    RepliesLoseClass,
    ForcesEct,
    TagLosesTopBit,
    MayFragment,
    SourcePortWanders,
    SetsMigReq,
    WrongIcrcWhenPadded,
    IcrcUnchecked,
    DropsMarked,
    NoNak,
    PlacesOutOfOrder,
    CoalescesAcks,
    ResendsAfterPause,
    ExecutesDuplicates,
    GoesBackToZero,
    NoCnp,
    CnpWithoutMark,
    CnpBesideNak,
    CnpWithPsn,
    CnpSourcePortZero,
    CnpQueuedWithData,
    DefersMarks,
    CnpCounterStuck,
    IgnoresCnp,
    SlowStart,
    CutsOnce,
    CutsOnClock,
    SharesRateLimiter,
    AlphaStuck,
    NeverRecovers,
    CnpSlowsAllQps,
    ObeysStrayCnp,
    // The switch.
    DeadUplink,
    NarrowPcie,
    DropsUnderLoad,
    ClearsCe,
    RemarksPcp,
    MalformedPfc,
    ForwardsPfc,
    PausesOneClass,
    PausesLossy,
    PausesEveryPort,
    NeverPausesSwitches,
    WredDropsLossless,
    MarksNothing,
    MarksWhenShallow,
    NeverMarksAll,
    MarksNotEct,
    SparesEct1,
    MarksLossyQueue,
    SparesOnePort,
    CountsArrivingCe,
    MarksAtDequeue,
    NoWatchdog,
    WatchdogNeedsData,
    WatchdogFlaps,
    ResumeHoldsWatchdog,
    DropsAfterRestoration,
    WatchdogSeesOnePort,
    FiresOnSparsePauses,
    WatchdogKeepsUpstream,
    WatchdogDropsAllQueues,
    WatchdogDropsUncounted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FaultFlags(u128);

impl FaultFlags {
    pub(crate) fn has(self, fault_flag: FaultFlag) -> bool {
        self.0 >> fault_flag as u32 & 1 == 1
    }

    pub(crate) fn add(&mut self, fault_flag: FaultFlag) {
        self.0 |= 1 << fault_flag as u32;
    }
}
