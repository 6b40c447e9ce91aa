import { entry } from "../entry";
import { RevelApp } from "./App";

export default entry(RevelApp);
