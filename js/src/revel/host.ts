import type { Host } from "../shared/host";
import type { SharedRequests } from "../shared/protocol";
import type { RevelRequests, RevelState } from "./protocol";

export type RevelHost = Host<RevelState, RevelRequests & SharedRequests>;
