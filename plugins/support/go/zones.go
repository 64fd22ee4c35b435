// A project with a plugin.wit gets this file too, in the package of its bindings.

package guest

// The sandbox has no files from which time.LoadLocation could read.
import _ "time/tzdata"
