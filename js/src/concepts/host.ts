import type { Host } from "../shared/host";
import type { SharedRequests } from "../shared/protocol";
import type { ConceptRequests, ConceptState } from "./protocol";

export type ConceptHost = Host<ConceptState, ConceptRequests & SharedRequests>;
