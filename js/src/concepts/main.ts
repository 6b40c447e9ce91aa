import { entry } from "../entry";
import { ConceptApp } from "./App";

export default entry(ConceptApp);
